/* One [log] section: its files, followed through rotation. It belongs to the source's thread. */
#pragma once

#include "pmda/source/log/tail.h"

struct file_settings {
    struct log_settings shared;
    char **globs;
    size_t glob_count;
    int64_t join_wait, line_wait;
};

struct section_mark {
    uint32_t kind, unused;
    uint64_t globs_hash; /* 0 before the first scan */
    /* A wall time: each rotated file that is older has been read, or was never to be. */
    int64_t horizon;
};

struct follower {
    struct log_output output; /* first, as sections.h needs */
    const struct file_settings *settings;
    struct section_mark mark;
    struct watcher *watcher;
    ARRAY_OF(struct tail *) tails; /* oldest first */
    int64_t scanned_at;            /* raw time at which a scan was last completed, or 0 */
    bool has_lost;                 /* and has said so, since then */
    bool needs_scan;
};

struct follower *follower_open(struct sink *sink, struct watcher *watcher,
                               const struct file_settings *settings,
                               const struct bookmark *bookmarks, size_t bookmark_count);
/* The watcher has been opened anew. */
void follower_reconfigure(struct follower *follower, const struct file_settings *settings);
/* Leaves the bookmarks. */
void follower_close(struct follower *follower);

/* Whether it is a tail's. */
bool follower_owns(const struct follower *follower, uint64_t bookmark_key);

/* Reads a little of each file. Returns whether more is waiting. */
bool follower_read(struct follower *follower, bool flush, struct buffer *window);

/* Brings the tails into line with the directories, and has them watched. In scan.c. */
void follower_scan(struct follower *follower);

/* The tail of that file, or NULL. */
struct tail *follower_tail_of(const struct follower *follower, const struct file_facts *facts);

/* Reports that lines written after the wall time `since` may be gone, and stores `bookmark`. */
void follower_lose(struct follower *follower, int64_t since, const struct bookmark *bookmark);

/* Forgets a tail, and reports whether lines were `lost` with it. */
void follower_drop(struct follower *follower, size_t index, bool lost);
