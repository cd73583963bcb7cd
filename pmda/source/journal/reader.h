/*
 * One [journal] section: its files, each with a bookmark of its own. With one place for them all,
 * as libsystemd keeps it, an entry that reaches one file late is passed over. It belongs to the
 * source's thread.
 */
#pragma once

#include "metrics/util/merge.h"
#include "pmda/source/journal/file.h"
#include "pmda/source/log/output.h"

struct journal_settings {
    struct log_settings shared;
    char *directory; /* NULL for the system's */
    struct journal_matches matches;
};

/* The first word of each of the source's bookmarks. A changed layout needs a new one. */
enum journal_mark_kind {
    JOURNAL_CURSOR_1 = 1,  /* a section's, with one cursor for all files */
    JOURNAL_SECTION_1 = 2, /* a section's, whose files have their own */
    JOURNAL_FILE_1 = 3
};

struct journal_section_mark {
    uint32_t kind;
    uint32_t directory_hash;
    char cursor[BOOKMARK_VALUE_MAX - 8]; /* of the last entry read; "" before the first */
};

enum journal_progress {
    JOURNAL_READING,
    JOURNAL_FINISHED, /* archived, and read to its end */
    JOURNAL_GONE      /* and any loss is reported */
};

struct followed_journal {
    uint64_t key; /* of its bookmark */
    struct journal_file file;
    enum journal_progress progress;
    bool is_volatile; /* it is under /run, from where journald may flush it */
    bool listed;      /* the last scan saw it */
};

struct journal_reader {
    struct log_output output; /* first, as sections.h needs */
    struct watcher *watcher;
    struct journal_section_mark mark; /* of no kind before the first scan */
    ARRAY_OF(struct followed_journal) files;
    bool needs_scan, is_behind;

    struct journal_place last_volatile; /* the latest entry read from /run */
    bool has_seen_flush;

    struct merge by_time;
    struct journal_entry entry;
    const struct followed_journal *staging; /* the file of the staged entries */
    struct journal_place staged[STAGED_MAX];
};

static inline const struct journal_settings *
journal_settings_of(const struct journal_reader *reader)
{
    return (const struct journal_settings *)reader->output.settings;
}

/* As struct log_kind has them. */
void journal_reader_open(void *opaque, struct watcher *watcher, const struct bookmark *bookmarks,
                         size_t bookmark_count);
void journal_reader_reconfigure(void *opaque);
void journal_reader_close(void *opaque);
bool journal_reader_owns(const void *opaque, uint64_t key);

/* Reads STAGED_MAX entries at most. Returns whether to call it again. */
bool journal_reader_read(struct journal_reader *reader);

/* A closed file of which nothing has been read. Its address holds until files come or go. */
struct followed_journal *journal_reader_add(struct journal_reader *reader, sd_id128_t file_id);
/* Deletes its bookmark too. */
void journal_reader_drop(struct journal_reader *reader, size_t index);

struct bookmark journal_reader_bookmark(const struct journal_reader *reader,
                                        const struct followed_journal *followed);
