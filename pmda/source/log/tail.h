/*
 * Reading one file from where it was left. A tail knows its file by content as well as by inode,
 * so it notices when the file is truncated, however far that has grown again, and can go on in a
 * copy. It belongs to the source's thread.
 */
#pragma once

#include "pmda/source/log/find.h"
#include "pmda/source/log/output.h"

/* The first word of each of the source's bookmarks. A changed layout needs a new one. */
enum mark_kind {
    MARK_SECTION_1 = 1,
    MARK_TAIL_1 = 2
};

struct tail_mark {
    uint32_t kind;
    uint32_t head_length;
    uint64_t section;
    uint64_t inode;
    int64_t born;
    uint32_t uid, gid, mode;
    uint32_t retired;                /* the file is a copy, or has been rotated away */
    int64_t copies_since, last_read; /* wall times; an older file is no copy of this one */
    uint64_t offset;
    uint64_t recent_hash; /* of the bytes before `offset` */
    struct log_cursor cursor;
    char head[128]; /* the file's first bytes */
};

struct tail {
    uint64_t key; /* of its bookmark */
    struct tail_mark mark;
    int file; /* -1 while a scan has yet to find it, or a copy of it */
    uint64_t device;
    struct watcher *watcher;
    int watch; /* or -1 */
    bool truncated;
    uint64_t last_write; /* the watcher's moment; none came between it and the truncation */

    /* When it was last looked at. */
    uint64_t size;
    int64_t modified;
    uint64_t seen_at;   /* the watcher's moment; `size` has all that was written by then */
    int64_t changed_at; /* raw time */
    int tried;          /* the most lenient enum log_sequel that it was read with since, or -1 */
    int error;

    /* The follower's. */
    char *name;
    bool listed;        /* the last scan saw it */
    bool searched;      /* a scan has already failed to find it */
    bool finished;      /* to be read to its end and dropped */
    int64_t rotated_at; /* raw time; 0 while its name matches */
};

/* These take over `file`. The caller stores the bookmark. */
struct tail *tail_new(struct watcher *watcher, uint64_t section, int file,
                      const struct file_facts *facts, bool at_end);
void tail_attach(struct tail *tail, int file, const struct file_facts *facts);

/* NULL if the bookmark is not a tail's of that section. */
struct tail *tail_restore(struct watcher *watcher, const struct bookmark *bookmark,
                          uint64_t section);
void tail_free(struct tail *tail);
struct bookmark tail_bookmark(const struct tail *tail);

/* Whether the facts are those of the tail's file. */
bool tail_is_of(const struct tail *tail, const struct file_facts *facts);

/* Whether `file` holds what was read, as far as it was read. */
bool tail_fits(const struct tail *tail, int file);

/* Whether `file` starts as the tail's file did. */
bool tail_starts_like(const struct tail *tail, int file);

/* Whether `file`, of `size` bytes, is a copy of the start of the tail's file as that is now. */
bool tail_is_copied_in(const struct tail *tail, int file, uint64_t size);

/* Moves to the end of the attached file. */
void tail_skip(struct tail *tail);

/* Has the watcher count the changes of a file that is in use, and of no other. */
void tail_watch(struct tail *tail);

/* Sets `truncated` if the file no longer holds what was read. */
void tail_check(struct tail *tail);

/* How long to wait for the rest of an entry. */
struct tail_timeout {
    int64_t for_join, for_line;
    enum log_sequel at_least;
};

/* Reads some hundred kilobytes at most, using `window`. Returns whether more is waiting. */
bool tail_read(struct tail *tail, struct log_output *output, const struct tail_timeout *timeout,
               struct buffer *window);

enum tail_writers {
    WRITERS_NONE,
    WRITERS_SOME,
    WRITERS_UNKNOWN
};

enum tail_writers tail_writers(const struct tail *tail);
