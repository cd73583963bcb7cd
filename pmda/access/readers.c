#include "pmda/access/readers.h"

#include <grp.h>
#include <pwd.h>

enum {
    USER_ENTRY_SIZE = 16 << 10,
    GROUP_ENTRY_SIZE = 1 << 20
};

uint32_t readers_audience(const char *kind, const char *name)
{
    return (uint32_t)(text_hash(text_of(kind)) * 31 + text_hash(text_of(name))) | 1;
}

static bool add_user(struct readers *readers, uint32_t audience, const char *name)
{
    char room[USER_ENTRY_SIZE];
    struct passwd entry, *found = NULL;

    getpwnam_r(name, &entry, room, sizeof room, &found);
    uint32_t uid = found ? found->pw_uid : identity_parse_id(text_of(name));
    if (uid != UID_UNKNOWN)
        *ARRAY_PUSH(readers->all) = (struct section_reader){audience, uid, UID_UNKNOWN};
    return uid != UID_UNKNOWN;
}

/* PCP tells us only a client's first group, so the other members are listed one by one. */
static bool add_group(struct readers *readers, uint32_t audience, const char *name)
{
    char *room = must_calloc(GROUP_ENTRY_SIZE, 1);
    struct group entry, *found = NULL;

    getgrnam_r(name, &entry, room, GROUP_ENTRY_SIZE, &found);
    uint32_t gid = found ? found->gr_gid : identity_parse_id(text_of(name));
    if (gid != UID_UNKNOWN)
        *ARRAY_PUSH(readers->all) = (struct section_reader){audience, UID_UNKNOWN, gid};
    for (size_t i = 0; found && found->gr_mem[i]; i++)
        add_user(readers, audience, found->gr_mem[i]);
    readers->has_groups |= found != NULL;
    free(room);
    return gid != UID_UNKNOWN;
}

static bool add_entry(struct readers *readers, uint32_t audience, const struct config_entry *entry,
                      struct error *error)
{
    char *words = must_strdup(entry->value), *rest = words;
    bool valid = true;

    for (const char *word; valid && (word = strsep(&rest, " \t,"));)
        if (*word == '@')
            valid = add_group(readers, audience, word + 1) ||
                    config_entry_error(entry, error, "there is no group '%s'", word + 1);
        else if (*word)
            valid = add_user(readers, audience, word) ||
                    config_entry_error(entry, error, "there is no user '%s'", word);
    free(words);
    return valid;
}

/* An audience is a hash, and two sections with the same one would share their readers. */
static bool check_unique(const struct config *config, const struct config_section *section,
                         uint32_t audience, struct error *error)
{
    for (size_t i = 0; i < config->section_count; i++) {
        const struct config_section *other = &config->sections[i];
        if (other != section && readers_audience(other->kind, other->name) == audience)
            return config_section_error(
                section, error, "this name has the same hash as '%s'; rename either", other->name);
    }
    return true;
}

bool readers_read(struct readers *readers, const struct config *config, struct error *error)
{
    for (size_t i = 0; i < config->section_count; i++) {
        const struct config_section *section = &config->sections[i];
        uint32_t audience = readers_audience(section->kind, section->name);
        for (size_t j = 0; j < section->entry_count; j++)
            if (strcmp(section->entries[j].key, "readers") == 0 &&
                !(check_unique(config, section, audience, error) &&
                  add_entry(readers, audience, &section->entries[j], error)))
                return false;
    }
    return true;
}
