/* The source for [log] sections. */
#include "pmda/source/log/names.h"
#include "pmda/source/log/scan.h"
#include "pmda/source/log/sections.h"

static bool read_globs(struct file_settings *settings, const struct config_section *section,
                       struct error *error)
{
    settings->globs = must_calloc(section->entry_count + 1, sizeof *settings->globs);
    for (size_t i = 0; i < section->entry_count; i++) {
        const struct config_entry *entry = &section->entries[i];
        bool is_glob = strcmp(entry->key, "path") == 0;
        if (!is_glob && strcmp(entry->key, "file") != 0)
            continue;
        if (entry->value[0] != '/')
            return config_entry_error(entry, error, "%s: expected an absolute path, not '%.80s'",
                                      entry->key, entry->value);
        if (is_glob && strstr(entry->value, " /"))
            return config_entry_error(entry, error, "path: give each path a line of its own");
        settings->has_many_files |=
            settings->glob_count > 0 || (is_glob && strpbrk(entry->value, "*?["));
        struct buffer escaped = {0};
        log_name_escape(&escaped, entry->value);
        settings->globs[settings->glob_count++] =
            must_strdup(is_glob ? entry->value : buffer_string(&escaped));
        buffer_free(&escaped);
    }
    return settings->glob_count > 0 ||
           config_section_error(section, error, "a [log] section needs a path");
}

static bool read_section(void *opaque, const struct config *config,
                         const struct config_section *section, struct error *error)
{
    static const char *const keys[] = {
        "path+",     "file+",     LOG_SHARED_KEYS, LOG_SPLITTING_KEYS,
        "join_wait", "line_wait", "rotate_wait",   NULL};
    struct file_settings *settings = opaque;
    settings->join_wait = SECOND;
    settings->line_wait = 10 * SECOND;
    settings->rotate_wait = 600 * SECOND;
    return config_check_keys(section, keys, error) &&
           log_settings_read(&settings->shared, config, section, error) &&
           read_globs(settings, section, error) &&
           config_get_duration(config_find(section, "join_wait"), &settings->join_wait, error) &&
           config_get_duration(config_find(section, "line_wait"), &settings->line_wait, error) &&
           config_get_duration(config_find(section, "rotate_wait"), &settings->rotate_wait, error);
}

static void clear_section(void *opaque)
{
    struct file_settings *settings = opaque;
    for (size_t i = 0; i < settings->glob_count; i++)
        free(settings->globs[i]);
    free(settings->globs);
}

static bool drain_section(void *opaque, bool must_scan, bool flush)
{
    struct follower *follower = opaque;
    if (must_scan || follower->needs_scan || follower->has_new_copy)
        follower_scan(follower);
    /* Until a scan has settled things, lines could come out of order. */
    return follower->needs_scan || follower_read(follower, flush);
}

static void *read_settings(const struct config *config, struct error *error)
{
    static const struct log_kind files = {
        .section = "log",
        .settings_size = sizeof(struct file_settings),
        .reader_size = sizeof(struct follower),
        .read_settings = read_section,
        .clear_settings = clear_section,
        .open = follower_open,
        .reconfigure = follower_reconfigure,
        .close = follower_close,
        .owns = follower_owns,
        .drain = drain_section,
    };
    return log_sections_read_settings(&files, config, error);
}

static const struct source_type log_source = LOG_SOURCE_TYPE("log", read_settings, "log", "format");
SOURCE_REGISTER(log_source);
