#include "pmda/access/readers.h"

#include "pmda/intake/sink.h"

#include <grp.h>
#include <pwd.h>
#include <stdlib.h>

enum {
    LOOKUP_ROOM = 1 << 20
};

static struct reader *add_reader(struct policy *policy, uint32_t audience)
{
    policy->readers =
        must_realloc(policy->readers, policy->reader_count + 1, sizeof *policy->readers);
    struct reader *reader = &policy->readers[policy->reader_count++];

    *reader = (struct reader){.audience = audience, .uid = UID_UNKNOWN, .gid = UID_UNKNOWN};
    return reader;
}

/* UID_UNKNOWN unless `word` is a number. */
static uint32_t number_in(const char *word)
{
    if (!*word || word[strspn(word, "0123456789")])
        return UID_UNKNOWN;
    unsigned long long number = strtoull(word, NULL, 10);
    return number < UID_UNKNOWN ? (uint32_t)number : UID_UNKNOWN;
}

static bool add_user(struct policy *policy, uint32_t audience, const char *name)
{
    char room[16 << 10];
    struct passwd entry, *found = NULL;

    getpwnam_r(name, &entry, room, sizeof room, &found);
    uint32_t uid = found ? found->pw_uid : number_in(name);
    if (uid != UID_UNKNOWN)
        add_reader(policy, audience)->uid = uid;
    return uid != UID_UNKNOWN;
}

/* PCP tells us only a client's first group, so the other members are listed one by one. */
static bool add_group(struct policy *policy, uint32_t audience, const char *name)
{
    char *room = must_calloc(LOOKUP_ROOM, 1);
    struct group entry, *found = NULL;

    getgrnam_r(name, &entry, room, LOOKUP_ROOM, &found);
    uint32_t gid = found ? found->gr_gid : number_in(name);
    if (gid != UID_UNKNOWN)
        add_reader(policy, audience)->gid = gid;
    for (size_t i = 0; found && found->gr_mem[i]; i++)
        add_user(policy, audience, found->gr_mem[i]);
    free(room);
    return gid != UID_UNKNOWN;
}

static bool add_word(struct policy *policy, uint32_t audience, const char *word,
                     const struct config_entry *entry, struct error *error)
{
    if (word[0] == '@')
        return add_group(policy, audience, word + 1) ||
               config_entry_error(entry, error, "there is no group '%s'", word + 1);
    return add_user(policy, audience, word) ||
           config_entry_error(entry, error, "there is no user '%s'", word);
}

static bool add_words(struct policy *policy, uint32_t audience, const struct config_entry *entry,
                      struct error *error)
{
    char *words = must_strdup(entry->value), *rest = words;
    bool valid = true;

    for (const char *word; valid && (word = strsep(&rest, " \t,"));)
        valid = !*word || add_word(policy, audience, word, entry, error);
    free(words);
    return valid;
}

/* An audience is a hash, and two sections with the same one would share their readers. */
static bool check_unique(const struct config *config, const struct config_section *section,
                         struct error *error)
{
    for (size_t i = 0; i < config->section_count; i++) {
        const struct config_section *other = &config->sections[i];
        if (other != section &&
            sink_audience(other->kind, other->name) == sink_audience(section->kind, section->name))
            return config_section_error(
                section, error, "this name has the same hash as '%s'; rename either", other->name);
    }
    return true;
}

bool readers_read(struct policy *policy, const struct config *config, struct error *error)
{
    for (size_t i = 0; i < config->section_count; i++) {
        const struct config_section *section = &config->sections[i];
        for (size_t j = 0; j < section->entry_count; j++)
            if (strcmp(section->entries[j].key, "readers") == 0 &&
                !(check_unique(config, section, error) &&
                  add_words(policy, sink_audience(section->kind, section->name),
                            &section->entries[j], error)))
                return false;
    }
    return true;
}

bool reader_is(const struct reader *reader, const struct identity *who)
{
    return (reader->uid != UID_UNKNOWN && reader->uid == who->uid) ||
           (reader->gid != UID_UNKNOWN && reader->gid == who->gid);
}
