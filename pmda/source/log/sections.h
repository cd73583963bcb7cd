/* What the sources of [log] and [journal] sections share: a reader for each section, across
 * reloads. */
#pragma once

#include "pmda/source/log/output.h"

/* A kind's settings start with a struct log_settings, and its readers with a struct log_output. */
struct log_kind {
    const char *section;
    size_t settings_size;
    /* The settings are all zeros before, and are cleared whether or not this succeeds. */
    bool (*read_settings)(void *settings, const struct config *config,
                          const struct config_section *section, struct error *error);
    void (*clear_settings)(void *settings); /* all but the shared ones */

    struct log_output *(*open)(void *source, const void *settings, const struct bookmark *bookmarks,
                               size_t bookmark_count);
    void (*reconfigure)(struct log_output *reader, const void *settings);
    void (*close)(struct log_output *reader);
    /* Optional: whether it has that bookmark besides the one under its section's key. */
    bool (*owns)(const struct log_output *reader, uint64_t key);
};

/* For a source_type. */
void *log_sections_read_settings(const struct log_kind *kind, const struct config *config,
                                 struct error *error);
void log_sections_free_settings(void *settings);

/* It belongs to the source's thread. */
struct log_sections {
    /* Set by the source, which zeroes the rest. */
    const struct log_kind *kind;
    struct sink *sink;

    struct log_output **readers;
    size_t count;
    int64_t next_sweep; /* raw time */
};

/* Opens, keeps and closes readers, and deletes the bookmarks that none has. `source` is for open().
 */
void log_sections_configure(struct log_sections *sections, void *source, const void *settings);
/* Leaves the bookmarks. */
void log_sections_close(struct log_sections *sections);

/* Call it before reading. Once a second it sees to running spans, and returns true. */
bool log_sections_tick(struct log_sections *sections);
