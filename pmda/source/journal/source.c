/* The source for [journal] sections. */
#include "pmda/source/journal/scan.h"
#include "pmda/source/log/sections.h"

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
    for (size_t i = 0; i < section->entry_count; i++) {
        const struct config_entry *entry = &section->entries[i];
        char *match = match_of(entry);
        if (!match)
            continue;
        if (settings->matches.count == JOURNAL_MATCHES_MAX) {
            free(match);
            return config_entry_error(entry, error, "a section may have at most %d matches",
                                      JOURNAL_MATCHES_MAX);
        }
        settings->matches.items[settings->matches.count++] = match;
        size_t name_length = strspn(match, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
        if (name_length == 0 || match[name_length] != '=')
            return config_entry_error(entry, error,
                                      "match: expected FIELD=VALUE with the field in capitals, as "
                                      "in PRIORITY=3, not '%.80s'",
                                      match);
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
    for (size_t i = 0; i < settings->matches.count; i++)
        free(settings->matches.items[i]);
    free(settings->directory);
}

static bool drain_section(void *opaque, bool must_scan, bool flush)
{
    struct journal_reader *reader = opaque;
    (void)flush; /* nothing is held back */
    if (must_scan || reader->needs_scan)
        journal_scan(reader);
    return journal_reader_read(reader);
}

static void *read_settings(const struct config *config, struct error *error)
{
    static const struct log_kind journals = {
        .section = "journal",
        .settings_size = sizeof(struct journal_settings),
        .reader_size = sizeof(struct journal_reader),
        .read_settings = read_section,
        .clear_settings = clear_section,
        .open = journal_reader_open,
        .reconfigure = journal_reader_reconfigure,
        .close = journal_reader_close,
        .owns = journal_reader_owns,
        .drain = drain_section,
    };
    return log_sections_read_settings(&journals, config, error);
}

static const struct source_type journal_source =
    LOG_SOURCE_TYPE("journal", read_settings, "journal");
SOURCE_REGISTER(journal_source);
