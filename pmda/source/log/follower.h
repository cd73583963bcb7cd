/* One [log] section: its files, followed through rotation. It belongs to the source's thread. */
#pragma once

#include "pmda/source/log/tail.h"

struct file_settings {
    struct log_settings shared;
    char **globs;
    size_t glob_count;
    bool has_many_files; /* or may have, so that each event must name its own */
    int64_t join_wait, line_wait, rotate_wait;
};

struct follower_mark {
    uint32_t kind, unused;
    uint64_t globs_hash; /* 0 before the first scan */
    /* A wall time: each rotated file that is older has been read, or was never to be. */
    int64_t checked_until;
};

struct follower {
    struct log_output output; /* first, as sections.h needs */
    const struct file_settings *settings;
    struct follower_mark mark;
    struct watcher *watcher;
    ARRAY_OF(struct tail *) tails; /* oldest first */
    int64_t scanned_at;            /* raw time at which the last whole scan began, or 0 */
    uint64_t scan_moment;          /* the watcher's, at that time */
    bool has_lost;                 /* and has said so, since then */
    bool needs_scan;
    bool has_new_copy; /* which may yet turn out to be a log of its own */

    /* Files that cannot be opened, and hold lines that no loss covers yet. */
    ARRAY_OF(struct file_facts) unreadable;
    int64_t unreadable_at;    /* raw time at which the first was seen */
    int64_t unreadable_since; /* wall time; earlier lines are reported, or were not asked for */
    int64_t hidden_since;     /* wall time; 0 unless a directory keeps us from all of the files */
    bool has_reported_hidden;
};

/* As struct log_kind has them. */
void follower_open(void *opaque, struct watcher *watcher, const struct bookmark *bookmarks,
                   size_t bookmark_count);
void follower_reconfigure(void *opaque);
void follower_close(void *opaque);
bool follower_owns(const void *opaque, uint64_t bookmark_key);

/* Reads a little of each file. Returns whether to call it again. */
bool follower_read(struct follower *follower, bool flush);

/* Decides whether a rotated file is to be let go once it is read to its end. */
void follower_plan_end(const struct follower *follower, struct tail *tail);

/* False if there is no room for the tail's bookmark. */
bool follower_store(const struct follower *follower, const struct tail *tail);

/* The tail of that file, or NULL. */
struct tail *follower_tail_of(const struct follower *follower, const struct file_facts *facts);

/* Reports that lines written after the wall time `since` may be gone, and stores `bookmark`. */
void follower_lose(struct follower *follower, int64_t since, const struct bookmark *bookmark);

/* The file cannot be opened. If it has new lines, they are a loss unless that changes soon. */
void follower_note_unreadable(struct follower *follower, const struct file_facts *facts);

/* Whether a directory on the way cannot be read. That is a loss too, unless it changes soon. */
void follower_note_hidden(struct follower *follower, bool is_hidden);

/* Forgets a tail, and reports whether lines were `lost` with it. */
void follower_drop(struct follower *follower, size_t index, bool lost);
