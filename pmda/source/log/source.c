/* The source for [log] sections. inotify says when to look, and a timer covers what it misses. */
#include "pmda/source/source.h"

#include "pmda/source/log/follower.h"
#include "pmda/source/log/names.h"
#include "pmda/source/log/sections.h"

#include <stdlib.h>
#include <sys/resource.h>

enum {
    POLL_MILLISECONDS = 250,
    /* Waking for each write to a busy log would cost more than the lines do. */
    GATHER_MILLISECONDS = 5,
    DESCRIPTORS_WANTED = 8192
};

struct log_source {
    struct log_sections sections;
    struct watcher watcher;
    bool gathering;
    struct buffer window;
};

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
        "path+", "file+", LOG_SHARED_KEYS, LOG_SPLITTING_KEYS, "join_wait", "line_wait", NULL};
    struct file_settings *settings = opaque;
    settings->join_wait = SECOND;
    settings->line_wait = 10 * SECOND;
    return config_check_keys(section, keys, error) &&
           log_settings_read(&settings->shared, config, section, error) &&
           read_globs(settings, section, error) &&
           config_get_duration(config_find(section, "join_wait"), &settings->join_wait, error) &&
           config_get_duration(config_find(section, "line_wait"), &settings->line_wait, error);
}

static void clear_section(void *opaque)
{
    struct file_settings *settings = opaque;
    for (size_t i = 0; i < settings->glob_count; i++)
        free(settings->globs[i]);
    free(settings->globs);
}

static struct log_output *open_section(void *opaque, const void *settings,
                                       const struct bookmark *bookmarks, size_t bookmark_count)
{
    struct log_source *source = opaque;
    return &follower_open(source->sections.sink, &source->watcher, settings, bookmarks,
                          bookmark_count)
                ->output;
}

static void reconfigure_section(struct log_output *reader, const void *settings)
{
    follower_reconfigure((struct follower *)reader, settings);
}

static void close_section(struct log_output *reader)
{
    follower_close((struct follower *)reader);
}

static bool section_owns(const struct log_output *reader, uint64_t key)
{
    return follower_owns((const struct follower *)reader, key);
}

static const struct log_kind files = {
    .section = "log",
    .settings_size = sizeof(struct file_settings),
    .read_settings = read_section,
    .clear_settings = clear_section,
    .open = open_section,
    .reconfigure = reconfigure_section,
    .close = close_section,
    .owns = section_owns,
};

static void *read_settings(const struct config *config, struct error *error)
{
    return log_sections_read_settings(&files, config, error);
}

/* Every file is kept open, so that it can be read to its end after it is deleted. */
static void allow_more_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= DESCRIPTORS_WANTED)
        return;
    limit.rlim_cur = limit.rlim_max < DESCRIPTORS_WANTED ? limit.rlim_max : DESCRIPTORS_WANTED;
    setrlimit(RLIMIT_NOFILE, &limit);
}

static void reconfigure(void *opaque, const void *settings)
{
    struct log_source *source = opaque;
    log_sections_configure(&source->sections, source, settings);
    /* That ends the watches on directories which are no longer wanted. */
    watcher_close(&source->watcher);
    if (source->sections.count > 0) {
        watcher_open(&source->watcher);
        allow_more_descriptors();
    }
}

static void *open_source(const struct source_context *context, const void *settings)
{
    struct log_source *source = must_calloc(1, sizeof *source);
    source->sections = (struct log_sections){.kind = &files, .sink = context->sink};
    source->watcher.inotify = -1;
    reconfigure(source, settings);
    return source;
}

static void close_source(void *opaque)
{
    struct log_source *source = opaque;
    log_sections_close(&source->sections);
    watcher_close(&source->watcher);
    buffer_free(&source->window);
    free(source);
}

static int drain(void *opaque, bool flush)
{
    struct log_source *source = opaque;
    enum watcher_news news = watcher_take_news(&source->watcher);
    bool is_due = log_sections_tick(&source->sections), more = false;
    for (size_t i = 0; i < source->sections.count; i++) {
        struct follower *follower = (struct follower *)source->sections.readers[i];
        if (is_due || flush || news == NEWS_NAMES || follower->needs_scan)
            follower_scan(follower);
        more |= follower_read(follower, flush, &source->window);
    }
    source->gathering = news != NEWS_NONE;
    return more ? DRAIN_AGAIN : source->gathering ? GATHER_MILLISECONDS : POLL_MILLISECONDS;
}

static int wake_descriptor(void *opaque)
{
    const struct log_source *source = opaque;
    return source->gathering ? -1 : source->watcher.inotify;
}

static const struct source_type log_source = {
    .name = "log",
    .sections = (const char *const[]){"log", NULL},
    .read_settings = read_settings,
    .free_settings = log_sections_free_settings,
    .open = open_source,
    .reconfigure = reconfigure,
    .drain = drain,
    .wake_descriptor = wake_descriptor,
    .close = close_source,
};
SOURCE_REGISTER(log_source);
