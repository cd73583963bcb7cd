/*
 * The source that [log] and [journal] sections both are: a reader for each section, kept across
 * reloads. inotify says when to look, and a timer covers what it misses.
 */
#pragma once

#include "pmda/source/log/output.h"
#include "pmda/source/log/watcher.h"
#include "pmda/source/source.h"

/* A kind's settings start with a struct log_settings, and its readers with a struct log_output. */
struct log_kind {
    const char *section;
    size_t settings_size, reader_size;
    /* The settings are all zeros before, and are cleared whether or not this succeeds. */
    bool (*read_settings)(void *settings, const struct config *config,
                          const struct config_section *section, struct error *error);
    void (*clear_settings)(void *settings); /* all but the shared ones */

    /* The reader's output is open, and the rest of it is zeros. */
    void (*open)(void *reader, struct watcher *watcher, const struct bookmark *bookmarks,
                 size_t bookmark_count);
    /* The output has new settings, and the watcher has forgotten its watches. */
    void (*reconfigure)(void *reader);
    void (*close)(void *reader); /* leaves the bookmarks */
    /* Whether it has that bookmark besides the one under its section's key. */
    bool (*owns)(const void *reader, uint64_t key);
    /* Looks for files if it `must_scan`, and reads a little. Returns whether to call it again. */
    bool (*drain)(void *reader, bool must_scan, bool flush);
};

/* The functions of a source_type. */
void *log_sections_read_settings(const struct log_kind *kind, const struct config *config,
                                 struct error *error);
void log_sections_free_settings(void *settings);
void *log_sections_open(const struct source_context *context, const void *settings);
void log_sections_reconfigure(void *opaque, const void *settings);
int log_sections_drain(void *opaque, bool flush);
int log_sections_wake_descriptor(void *opaque);
void log_sections_close(void *source);

/* The rest are the kinds of section that it reads. */
#define LOG_SOURCE_TYPE(kind_name, read_kinds_settings, ...) \
    { \
        .name = (kind_name), .sections = (const char *const[]){__VA_ARGS__, NULL}, \
        .read_settings = (read_kinds_settings), .free_settings = log_sections_free_settings, \
        .open = log_sections_open, .reconfigure = log_sections_reconfigure, \
        .drain = log_sections_drain, .wake_descriptor = log_sections_wake_descriptor, \
        .close = log_sections_close, \
    }
