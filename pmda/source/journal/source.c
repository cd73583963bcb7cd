/* The source for [journal] sections. */
#include "pmda/source.h"

#include "pmda/clock/clock.h"
#include "pmda/source/journal/entry.h"
#include "pmda/source/journal/reader.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    POLL_MILLISECONDS = 250
};

struct all_settings {
    struct journal_settings *journals;
    size_t count;
};

struct journal_source {
    struct sink *sink;
    struct journal_reader **readers;
    struct log_output **outputs; /* of each reader */
    size_t count;
    int poller;
    int64_t next_sweep; /* raw time */
};

/* NULL if the entry is no match. */
static char *match_of(const struct config_entry *entry)
{
    if (strcmp(entry->key, "unit") == 0)
        return must_format("_SYSTEMD_UNIT=%s%s", entry->value,
                           strchr(entry->value, '.') ? "" : ".service");
    return strcmp(entry->key, "match") == 0 ? must_strdup(entry->value) : NULL;
}

static bool read_matches(struct journal_settings *settings, const struct config_section *section,
                         struct error *error)
{
    settings->matches = must_calloc(section->entry_count + 1, sizeof *settings->matches);
    for (size_t i = 0; i < section->entry_count; i++) {
        const struct config_entry *entry = &section->entries[i];
        char *match = match_of(entry);
        if (!match)
            continue;
        settings->matches[settings->match_count++] = match;
        size_t name_length = strspn(match, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
        if (name_length == 0 || match[name_length] != '=')
            return config_entry_error(entry, error,
                                      "match: expected FIELD=VALUE with the field in capitals, as "
                                      "in PRIORITY=3, not '%.80s'",
                                      match);
        if (settings->match_count > JOURNAL_MATCHES_MAX)
            return config_entry_error(entry, error, "a section may have at most %d matches",
                                      JOURNAL_MATCHES_MAX);
    }
    return true;
}

static bool read_section(struct journal_settings *settings, const struct config *config,
                         const struct config_section *section, struct error *error)
{
    static const char *const keys[] = {"directory", "unit+", "match+", LOG_SHARED_KEYS, NULL};
    const struct config_entry *directory = config_find(section, "directory");
    if (directory && directory->value[0] != '/')
        return config_entry_error(directory, error,
                                  "directory: expected an absolute path, not '%.80s'",
                                  directory->value);
    settings->directory = directory ? must_strdup(directory->value) : NULL;
    return config_check_keys(section, keys, error) &&
           log_settings_read(&settings->shared, config, section, error) &&
           read_matches(settings, section, error);
}

static void free_settings(void *opaque)
{
    struct all_settings *settings = opaque;
    for (size_t i = 0; i < settings->count; i++) {
        struct journal_settings *journal = &settings->journals[i];
        log_settings_clear(&journal->shared);
        while (journal->match_count > 0)
            free(journal->matches[--journal->match_count]);
        free(journal->matches);
        free(journal->directory);
    }
    free(settings->journals);
    free(settings);
}

static void *read_settings(const struct config *config, struct error *error)
{
    struct all_settings *settings = must_calloc(1, sizeof *settings);
    settings->journals = must_calloc(config->section_count + 1, sizeof *settings->journals);
    for (size_t i = 0; i < config->section_count; i++) {
        const struct config_section *section = &config->sections[i];
        if (strcmp(section->kind, "journal") == 0 &&
            !read_section(&settings->journals[settings->count++], config, section, error)) {
            free_settings(settings);
            return NULL;
        }
    }
    return settings;
}

static struct journal_reader *take_reader(struct journal_source *source, uint64_t key)
{
    for (size_t i = 0; i < source->count; i++) {
        struct journal_reader *reader = source->readers[i];
        if (reader && source->outputs[i]->settings->key == key) {
            source->readers[i] = NULL;
            return reader;
        }
    }
    return NULL;
}

/* Takes the bookmark out of the list, by emptying it. */
static struct bookmark take_bookmark(struct bookmark *bookmarks, size_t count, uint64_t key)
{
    struct bookmark taken = {.key = key};
    for (size_t i = 0; i < count; i++) {
        if (bookmarks[i].key == key) {
            taken = bookmarks[i];
            bookmarks[i].length = 0;
        }
    }
    return taken;
}

static void close_readers(struct journal_source *source)
{
    for (size_t i = 0; i < source->count; i++)
        if (source->readers[i])
            journal_reader_close(source->readers[i]);
    free(source->readers);
    free(source->outputs);
}

static void reconfigure(void *opaque, const void *opaque_settings)
{
    struct journal_source *source = opaque;
    const struct all_settings *settings = opaque_settings;
    size_t bookmark_count;
    struct bookmark *bookmarks = sink_bookmarks(source->sink, &bookmark_count);
    struct journal_reader **readers = must_calloc(settings->count + 1, sizeof *readers);
    struct log_output **outputs = must_calloc(settings->count + 1, sizeof *outputs);
    for (size_t i = 0; i < settings->count; i++) {
        const struct journal_settings *journal = &settings->journals[i];
        struct bookmark bookmark = take_bookmark(bookmarks, bookmark_count, journal->shared.key);
        readers[i] = take_reader(source, journal->shared.key);
        if (readers[i])
            journal_reader_reconfigure(readers[i], journal);
        else
            readers[i] = journal_reader_open(source->sink, journal, &bookmark, source->poller);
        outputs[i] = journal_reader_output(readers[i]);
    }
    close_readers(source);
    source->readers = readers;
    source->outputs = outputs;
    source->count = settings->count;
    source->next_sweep = 0;

    for (size_t i = 0; i < bookmark_count; i++)
        if (bookmarks[i].length > 0)
            log_store_bookmark(source->sink, &(struct bookmark){.key = bookmarks[i].key});
    free(bookmarks);
}

static void *open_source(const struct source_context *context, const void *settings)
{
    struct journal_source *source = must_calloc(1, sizeof *source);
    source->sink = context->sink;
    source->poller = epoll_create1(EPOLL_CLOEXEC);
    reconfigure(source, settings);
    return source;
}

static void close_source(void *opaque)
{
    struct journal_source *source = opaque;
    close_readers(source);
    if (source->poller >= 0)
        close(source->poller);
    free(source);
}

static int drain(void *opaque, bool flush)
{
    struct journal_source *source = opaque;
    bool more = false;
    (void)flush; /* nothing is held back */
    if (clock_raw_now() >= source->next_sweep) {
        source->next_sweep = clock_raw_now() + SECOND;
        log_outputs_sweep(source->sink, source->outputs, source->count);
    }
    for (size_t i = 0; i < source->count; i++)
        more |= journal_reader_read(source->readers[i]);
    return more ? DRAIN_AGAIN : POLL_MILLISECONDS;
}

static int wake_descriptor(void *opaque)
{
    const struct journal_source *source = opaque;
    return source->poller;
}

static const struct source_type journal_source = {
    .name = "journal",
    .sections = (const char *const[]){"journal", NULL},
    .read_settings = read_settings,
    .free_settings = free_settings,
    .open = open_source,
    .reconfigure = reconfigure,
    .drain = drain,
    .wake_descriptor = wake_descriptor,
    .close = close_source,
};
SOURCE_REGISTER(journal_source);
