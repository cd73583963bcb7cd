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
    const struct file_settings *settings;
    struct log_output output;
    struct section_mark mark;
    struct tail **tails; /* oldest first */
    size_t count;
    bool resuming; /* it has not yet looked for what happened while the agent was down */
    bool needs_scan;
};

struct follower *follower_open(struct sink *sink, const struct file_settings *settings,
                               const struct bookmark *bookmarks, size_t bookmark_count);
void follower_reconfigure(struct follower *follower, const struct file_settings *settings);
/* Leaves the bookmarks. */
void follower_close(struct follower *follower);

bool follower_owns(const struct follower *follower, uint64_t bookmark_key);

/* Reads a little of each file. Returns whether more is waiting. */
bool follower_read(struct follower *follower, bool flush, struct buffer *window);

/* Brings the tails into line with the directories, and has `inotify` watch those. In scan.c. */
void follower_scan(struct follower *follower, int inotify);

/* Takes over `tail`. */
void follower_add(struct follower *follower, struct tail *tail);
/* Forgets a tail, and reports whether lines were `lost` with it. */
void follower_drop(struct follower *follower, size_t index, bool lost);
