/*
 * inotify, for two ends: to say when to look, and to count each change of a quiet file,
 * which is the only way to know that nothing was written just before a truncation. What it sees is
 * numbered in order, and such a number is a moment. It belongs to the source's thread.
 */
#pragma once

#include "metrics/util/array.h"

enum {
    WATCHED_CHANGES = 3,
    WATCHED_CREATIONS = 64
};

#define MOMENT_UNKNOWN UINT64_MAX

struct watched_file {
    int watch;
    unsigned burst;                    /* changes since watcher_take_changes() */
    uint64_t changes[WATCHED_CHANGES]; /* the latest first; none is earlier than it truly was */
};

struct watcher {
    int inotify; /* -1 if there is none; polling then finds the changes */
    uint64_t now;
    bool is_polling;      /* set by the caller now and then, since inotify is silent on NFS */
    uint32_t event_masks; /* of the events read since watcher_take_changes() */

    /* The rest is private. */
    bool follows_directory;
    ARRAY_OF(struct watched_file) files;
    struct watched_creation {
        int directory;
        uint64_t name, moment;
        uint64_t previous; /* the moment at which the name was made before, or 0 */
    } creations[WATCHED_CREATIONS];
    size_t creation_count;
    uint64_t latest_previous;
};

void watcher_open(struct watcher *watcher);
/* Ends every watch. Moments go on if it is opened again. */
void watcher_close(struct watcher *watcher);

enum watcher_changes {
    CHANGED_NOTHING,
    CHANGED_CONTENTS,
    CHANGED_NAMES /* and perhaps contents */
};

enum watcher_changes watcher_take_changes(struct watcher *watcher);

/* Takes the events that are waiting, for the next watcher_take_changes(). False if more may be. */
bool watcher_read_events(struct watcher *watcher);

void watcher_add_directory(const struct watcher *watcher, int directory, bool contents_too);

/* Returns a watch, or -1. The file's directory must be watched with its contents. A watch ends by
 * itself when its file is busy, so as not to slow the writer. */
int watcher_add_file(struct watcher *watcher, int file);
bool watcher_has(const struct watcher *watcher, int watch);
void watcher_remove(struct watcher *watcher, int watch);

/* Whether the file has surely not changed after the moment `since`, as of the events taken. */
bool watcher_is_unchanged(const struct watcher *watcher, int watch, uint64_t since);

/* When the file was last written or truncated, not counting the latest `skipped` times, which are
 * fewer than WATCHED_CHANGES. MOMENT_UNKNOWN unless it has seen a change after the moment `since`.
 */
uint64_t watcher_last_change(struct watcher *watcher, int watch, uint64_t since, size_t skipped);

/* When the name was made in the directory, if that was lately; else 0. */
uint64_t watcher_creation(const struct watcher *watcher, int directory, const char *name);

/* Whether the name was made twice in some directory after the moment `since`. */
bool watcher_saw_made_twice(const struct watcher *watcher, const char *name, uint64_t since);
