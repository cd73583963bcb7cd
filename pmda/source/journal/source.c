/* The source for [journal] sections. */
#include "pmda/source/source.h"

#include "pmda/source/journal/entry.h"
#include "pmda/source/journal/reader.h"
#include "pmda/source/log/sections.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    POLL_MILLISECONDS = 250
};

struct journal_source {
    struct log_sections sections;
    int poller;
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

static bool read_section(void *opaque, const struct config *config,
                         const struct config_section *section, struct error *error)
{
    static const char *const keys[] = {"directory", "unit+", "match+", LOG_SHARED_KEYS, NULL};
    struct journal_settings *settings = opaque;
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

static void clear_section(void *opaque)
{
    struct journal_settings *settings = opaque;
    while (settings->match_count > 0)
        free(settings->matches[--settings->match_count]);
    free(settings->matches);
    free(settings->directory);
}

static struct log_output *open_section(void *opaque, const void *settings,
                                       const struct bookmark *bookmarks, size_t bookmark_count)
{
    const struct journal_source *source = opaque;
    return journal_reader_open(source->sections.sink, settings, bookmarks, bookmark_count,
                               source->poller);
}

static const struct log_kind journals = {
    .section = "journal",
    .settings_size = sizeof(struct journal_settings),
    .read_settings = read_section,
    .clear_settings = clear_section,
    .open = open_section,
    .reconfigure = journal_reader_reconfigure,
    .close = journal_reader_close,
};

static void *read_settings(const struct config *config, struct error *error)
{
    return log_sections_read_settings(&journals, config, error);
}

static void reconfigure(void *opaque, const void *settings)
{
    struct journal_source *source = opaque;
    log_sections_configure(&source->sections, source, settings);
}

static void *open_source(const struct source_context *context, const void *settings)
{
    struct journal_source *source = must_calloc(1, sizeof *source);
    source->sections = (struct log_sections){.kind = &journals, .sink = context->sink};
    source->poller = epoll_create1(EPOLL_CLOEXEC);
    reconfigure(source, settings);
    return source;
}

static void close_source(void *opaque)
{
    struct journal_source *source = opaque;
    log_sections_close(&source->sections);
    if (source->poller >= 0)
        close(source->poller);
    free(source);
}

static int drain(void *opaque, bool flush)
{
    struct journal_source *source = opaque;
    bool more = false;
    (void)flush; /* nothing is held back */
    log_sections_tick(&source->sections);
    for (size_t i = 0; i < source->sections.count; i++)
        more |= journal_reader_read(source->sections.readers[i]);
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
    .free_settings = log_sections_free_settings,
    .open = open_source,
    .reconfigure = reconfigure,
    .drain = drain,
    .wake_descriptor = wake_descriptor,
    .close = close_source,
};
SOURCE_REGISTER(journal_source);
