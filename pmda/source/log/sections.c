#include "pmda/source/log/sections.h"

#include "pmda/clock/clock.h"

#include <sys/resource.h>

enum {
    POLL_MILLISECONDS = 250,
    /* Waking for each write to a busy log would cost more than the lines do. */
    GATHER_MILLISECONDS = 5,
    /* A scan looks at every file, so new ones are gathered for longer where there are many. */
    FILES_PER_MILLISECOND = 40,
    DESCRIPTORS_WANTED = 8192
};

struct log_source_settings {
    const struct log_kind *kind;
    ARRAY_OF(struct log_settings *) sections;
};

struct log_source {
    const struct log_kind *kind;
    struct sink *sink;
    struct log_output **readers;
    size_t count;
    struct watcher watcher;
    bool is_gathering;
    bool uses_defaults;           /* the configuration was refused, so sections may be back */
    int64_t next_scan, next_poll; /* raw times */
};

void *log_sections_read_settings(const struct log_kind *kind, const struct config *config,
                                 struct error *error)
{
    struct log_source_settings *all = must_calloc(1, sizeof *all);
    all->kind = kind;
    for (size_t i = 0; i < config->section_count; i++) {
        if (strcmp(config->sections[i].kind, kind->section) != 0)
            continue;
        void *settings = must_calloc(1, kind->settings_size);
        *ARRAY_PUSH(all->sections) = settings;
        if (!kind->read_settings(settings, config, &config->sections[i], error)) {
            log_sections_free_settings(all);
            return NULL;
        }
    }
    return all;
}

void log_sections_free_settings(void *settings)
{
    struct log_source_settings *all = settings;
    for (size_t i = 0; i < all->sections.count; i++) {
        all->kind->clear_settings(all->sections.items[i]);
        log_settings_clear(all->sections.items[i]);
        free(all->sections.items[i]);
    }
    free(all->sections.items);
    free(all);
}

static struct log_output *take_reader(struct log_source *source, uint64_t key)
{
    for (size_t i = 0; i < source->count; i++) {
        struct log_output *reader = source->readers[i];
        if (reader->settings->key == key) {
            source->readers[i] = source->readers[--source->count];
            return reader;
        }
    }
    return NULL;
}

static bool is_owned(const struct log_source *source, uint64_t key)
{
    for (size_t i = 0; i < source->count; i++)
        if (source->readers[i]->settings->key == key || source->kind->owns(source->readers[i], key))
            return true;
    return false;
}

static void close_readers(struct log_source *source)
{
    for (size_t i = 0; i < source->count; i++) {
        source->kind->close(source->readers[i]);
        log_output_close(source->readers[i]);
        free(source->readers[i]);
    }
    free(source->readers);
    watcher_close(&source->watcher);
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

static void configure(struct log_source *source, const struct log_source_settings *all)
{
    size_t bookmark_count;
    struct bookmark *bookmarks = sink_bookmarks(source->sink, &bookmark_count);
    struct log_output **readers = must_calloc(all->sections.count + 1, sizeof *readers);
    source->kind = all->kind;
    for (size_t i = 0; i < all->sections.count; i++) {
        readers[i] = take_reader(source, all->sections.items[i]->key);
        if (readers[i]) {
            log_output_reconfigure(readers[i], all->sections.items[i]);
            all->kind->reconfigure(readers[i]);
        } else {
            readers[i] = must_calloc(1, all->kind->reader_size);
            log_output_open(readers[i], source->sink, all->sections.items[i]);
            all->kind->open(readers[i], &source->watcher, bookmarks, bookmark_count);
        }
    }
    close_readers(source);
    source->readers = readers;
    source->count = all->sections.count;
    source->next_scan = 0;
    if (source->count > 0) {
        watcher_open(&source->watcher);
        allow_more_descriptors();
    }
    for (size_t i = 0; i < bookmark_count && !source->uses_defaults; i++)
        if (!is_owned(source, bookmarks[i].key))
            log_store_bookmark(source->sink, &(struct bookmark){.key = bookmarks[i].key});
    free(bookmarks);
}

void *log_sections_open(const struct source_context *context, const void *settings)
{
    struct log_source *source = must_calloc(1, sizeof *source);
    *source = (struct log_source){
        .sink = context->sink, .watcher.inotify = -1, .uses_defaults = context->uses_defaults};
    configure(source, settings);
    return source;
}

void log_sections_reconfigure(void *opaque, const void *settings)
{
    struct log_source *source = opaque;
    source->uses_defaults = false;
    configure(source, settings);
}

int log_sections_drain(void *opaque, bool flush)
{
    struct log_source *source = opaque;
    enum watcher_changes changes = watcher_take_changes(&source->watcher);
    int64_t now = clock_raw_now();
    uint64_t files = 0;
    bool is_due = now >= source->next_scan, more = false;
    if (is_due)
        source->next_scan = now + SECOND;
    source->watcher.is_polling = is_due || flush || now >= source->next_poll;
    if (source->watcher.is_polling)
        source->next_poll = now + POLL_MILLISECONDS * MILLISECOND * 9 / 10;
    if (is_due && !source->uses_defaults)
        log_outputs_sweep(source->sink, source->readers, source->count);
    for (size_t i = 0; i < source->count; i++) {
        struct log_output *reader = source->readers[i];
        reader->is_waiting = false;
        more |= source->kind->drain(reader, is_due || flush || changes == CHANGED_NAMES, flush);
        log_output_post(reader);
        files += changes == CHANGED_NAMES ? reader->counters.files : 0;
    }
    source->is_gathering = changes != CHANGED_NOTHING || source->watcher.event_masks != 0;
    if (more)
        return DRAIN_AGAIN;
    return source->is_gathering ? GATHER_MILLISECONDS + (int)(files / FILES_PER_MILLISECOND)
                                : POLL_MILLISECONDS;
}

int log_sections_wake_descriptor(void *opaque)
{
    const struct log_source *source = opaque;
    return source->is_gathering ? -1 : source->watcher.inotify;
}

void log_sections_close(void *source)
{
    close_readers(source);
    free(source);
}
