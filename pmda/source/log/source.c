/* The source for [log] sections. inotify says when to look, and a timer covers what it cannot see.
 */
#include "pmda/source.h"

#include "pmda/clock/clock.h"
#include "pmda/source/log/follower.h"
#include "pmda/source/log/names.h"

#include <stdlib.h>
#include <sys/resource.h>

enum {
    POLL_MILLISECONDS = 250,
    /* Waking for each write to a busy log would cost more than the lines do. */
    GATHER_MILLISECONDS = 5,
    DESCRIPTORS_WANTED = 8192
};

struct all_settings {
    struct file_settings *logs;
    size_t count;
};

struct log_source {
    struct sink *sink;
    struct follower **followers;
    size_t count;
    struct watcher watcher;
    bool gathering;
    int64_t next_scan; /* raw time */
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

static bool read_section(struct file_settings *settings, const struct config *config,
                         const struct config_section *section, struct error *error)
{
    static const char *const keys[] = {
        "path+", "file+", LOG_SHARED_KEYS, LOG_SPLITTING_KEYS, "join_wait", "line_wait", NULL};
    settings->join_wait = SECOND;
    settings->line_wait = 10 * SECOND;
    return config_check_keys(section, keys, error) &&
           log_settings_read(&settings->shared, config, section, error) &&
           read_globs(settings, section, error) &&
           config_get_duration(config_find(section, "join_wait"), &settings->join_wait, error) &&
           config_get_duration(config_find(section, "line_wait"), &settings->line_wait, error);
}

static void free_settings(void *opaque)
{
    struct all_settings *settings = opaque;
    for (struct file_settings *log = settings->logs; log < settings->logs + settings->count;
         log++) {
        log_settings_clear(&log->shared);
        for (size_t i = 0; i < log->glob_count; i++)
            free(log->globs[i]);
        free(log->globs);
    }
    free(settings->logs);
    free(settings);
}

static void *read_settings(const struct config *config, struct error *error)
{
    struct all_settings *settings = must_calloc(1, sizeof *settings);
    settings->logs = must_calloc(config->section_count + 1, sizeof *settings->logs);
    for (size_t i = 0; i < config->section_count; i++) {
        if (strcmp(config->sections[i].kind, "log") == 0 &&
            !read_section(&settings->logs[settings->count++], config, &config->sections[i],
                          error)) {
            free_settings(settings);
            return NULL;
        }
    }
    return settings;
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

static struct follower *take_follower(struct log_source *source, const struct file_settings *log)
{
    for (size_t i = 0; i < source->count; i++) {
        struct follower *follower = source->followers[i];
        if (follower->settings->shared.key == log->shared.key) {
            source->followers[i] = source->followers[--source->count];
            return follower;
        }
    }
    return NULL;
}

static void delete_unowned(struct log_source *source, const struct bookmark *bookmarks,
                           size_t count)
{
    for (size_t b = 0; b < count; b++) {
        bool owned = false;
        for (size_t i = 0; i < source->count && !owned; i++)
            owned = follower_owns(source->followers[i], bookmarks[b].key);
        if (!owned)
            log_store_bookmark(source->sink, &(struct bookmark){.key = bookmarks[b].key});
    }
}

static void close_followers(struct log_source *source)
{
    for (size_t i = 0; i < source->count; i++)
        follower_close(source->followers[i]);
    free(source->followers);
    watcher_close(&source->watcher);
}

static void reconfigure(void *opaque, const void *opaque_settings)
{
    struct log_source *source = opaque;
    const struct all_settings *settings = opaque_settings;
    size_t bookmark_count;
    struct bookmark *bookmarks = sink_bookmarks(source->sink, &bookmark_count);
    struct follower **followers = must_calloc(settings->count + 1, sizeof *followers);
    for (size_t i = 0; i < settings->count; i++) {
        followers[i] = take_follower(source, &settings->logs[i]);
        if (followers[i])
            follower_reconfigure(followers[i], &settings->logs[i]);
        else
            followers[i] = follower_open(source->sink, &source->watcher, &settings->logs[i],
                                         bookmarks, bookmark_count);
    }
    close_followers(source);
    source->followers = followers;
    source->count = settings->count;
    source->next_scan = 0;
    if (source->count > 0) {
        watcher_open(&source->watcher);
        allow_more_descriptors();
    }
    delete_unowned(source, bookmarks, bookmark_count);
    free(bookmarks);
}

static void *open_source(const struct source_context *context, const void *settings)
{
    struct log_source *source = must_calloc(1, sizeof *source);
    source->sink = context->sink;
    source->watcher.inotify = -1;
    reconfigure(source, settings);
    return source;
}

static void close_source(void *opaque)
{
    struct log_source *source = opaque;
    close_followers(source);
    buffer_free(&source->window);
    free(source);
}

static void sweep_spans(const struct log_source *source)
{
    struct log_output **outputs = must_calloc(source->count + 1, sizeof *outputs);
    for (size_t i = 0; i < source->count; i++)
        outputs[i] = &source->followers[i]->output;
    log_outputs_sweep(source->sink, outputs, source->count);
    free(outputs);
}

static int drain(void *opaque, bool flush)
{
    struct log_source *source = opaque;
    enum watcher_news news = watcher_take_news(&source->watcher);
    bool is_due = clock_raw_now() >= source->next_scan, more = false;
    if (is_due) {
        source->next_scan = clock_raw_now() + SECOND;
        sweep_spans(source);
    }
    for (size_t i = 0; i < source->count; i++) {
        struct follower *follower = source->followers[i];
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
    .free_settings = free_settings,
    .open = open_source,
    .reconfigure = reconfigure,
    .drain = drain,
    .wake_descriptor = wake_descriptor,
    .close = close_source,
};
SOURCE_REGISTER(log_source);
