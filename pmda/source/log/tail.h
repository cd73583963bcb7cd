/*
 * Reading one file from where it was left. A tail knows its file by content as well as by inode,
 * so it notices when the file is truncated, however far that has grown again, and can go on in a
 * copy. It belongs to the source's thread.
 */
#pragma once

#include "pmda/source/log/listing.h"
#include "pmda/source/log/output.h"

/* The first word of each of the source's bookmarks. A changed layout needs a new one. */
enum log_mark_kind {
    MARK_SECTION_1 = 1,
    MARK_TAIL_1 = 2,
    /* These are tails too. Their files are closed, and need no reading unless they change. */
    MARK_QUIET_1 = 3, /* rotated and read to its end, but it may still have a writer */
    MARK_COPY_1 = 4   /* it holds only lines of another tail's file */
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
    struct hash_link link; /* a scan's */
    uint64_t key;          /* of its bookmark */
    struct tail_mark mark;
    int file; /* -1 if it is idle, or while a scan has yet to find the file or a copy */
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
    bool follows_time;  /* the unread lines were there when one with a time was read */
    int error;

    /* The follower's. */
    char *path;         /* for log_file: the last that matched, or else the first; or NULL */
    char *name;         /* the latest */
    bool listed;        /* the last scan saw it */
    unsigned searches;  /* scans that have failed to find it */
    bool is_in_copy;    /* which has no writer, unlike a file that was renamed */
    bool has_moved;     /* to a copy, in this scan */
    int64_t rotated_at; /* raw time; 0 while its name matches */
    enum {
        TAIL_GOES_ON,
        TAIL_TO_CLOSE, /* once it is read to its end */
        TAIL_TO_DROP
    } plan;
};

static inline bool tail_is_idle(const struct tail *tail)
{
    return tail->mark.kind != MARK_TAIL_1;
}

/* Whether all is read and the watcher has seen no change since, so that a look can be saved. */
static inline bool tail_is_up_to_date(const struct tail *tail)
{
    return tail->tried >= 0 && tail->size == tail->mark.offset &&
           watcher_is_unchanged(tail->watcher, tail->watch, tail->seen_at);
}

/* Whether its file, or a copy of that, must be looked for. */
static inline bool tail_lacks_file(const struct tail *tail)
{
    return !tail_is_idle(tail) && (tail->file < 0 || tail->truncated);
}

/* These take over `file`. The caller stores the bookmark. */
struct tail *tail_new(struct watcher *watcher, uint64_t section, int file,
                      const struct file_facts *facts, bool at_end);
void tail_attach(struct tail *tail, int file, const struct file_facts *facts);

/* NULL if the bookmark is not a tail's of that section. */
struct tail *tail_restore(struct watcher *watcher, const struct bookmark *bookmark,
                          uint64_t section);
void tail_free(struct tail *tail);

/* Closes the file, and makes the tail idle. The caller stores the bookmark. */
void tail_close(struct tail *tail, enum log_mark_kind kind);

struct bookmark tail_bookmark(const struct tail *tail);

/* Whether the facts are those of the tail's file. */
bool tail_is_of(const struct tail *tail, const struct file_facts *facts);

/* Takes up a new inode number or time of birth, as overlayfs gives an open file when it copies it
 * up. Returns whether there was one. */
bool tail_update_identity(struct tail *tail);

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

/* Reads some hundred kilobytes at most, or if it is not `its_turn` or the output has no room,
 * only notes how much there is. Returns whether any is left to read. */
bool tail_read(struct tail *tail, struct log_output *output, const struct tail_timeout *timeout,
               bool its_turn);
