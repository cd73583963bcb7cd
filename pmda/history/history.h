/*
 * The history: the latest records in a mapped ring, and the bookmarks of the sources.
 *
 * A record is found by its offset, which only grows. What is appended becomes part of the history
 * at history_commit(), in one store, together with a bookmark. Call all of this with the agent's
 * lock held.
 */
#pragma once

#include "pmda/history/bookmark.h"
#include "pmda/history/record.h"
#include "pmda/history/state_file.h"

enum {
    HISTORY_SIZE_MIN = 2 << 20
};

struct history {
    uint64_t epoch;
    uint64_t tail, head; /* the offsets of the oldest record, and after the last committed one */
    uint64_t next_index; /* of the first final record after `head` */
    size_t capacity;

    /* As found by history_open(). */
    bool from_earlier_boot;
    bool host_crashed; /* so the latest records may not have reached the disk */

    /* Called before the records below `offset` are overwritten. */
    void (*before_eviction)(void *context, uint64_t offset);
    void *eviction_context;

    /* Private. */
    uint64_t appended, appended_index;
    uint64_t next_stop; /* how far records can be appended without history_make_room() */
    uint64_t lap;       /* the offset that the start of the ring has in the tail's lap */
    char *ring;
    /* For each grain of the ring, the first record to reach into it. With these, eviction need
     * not read the records, which are cold by then. */
    struct grain_start {
        uint64_t offset;
        int64_t appended_at; /* by the wall clock; no earlier than the agent's start */
    } * grains;
    uint64_t last_loss_end; /* no loss is appended beyond this */
    struct state_file file;
    const char *directory;
};

/* Opens the directory's history at the size that it has, or makes one of `capacity` bytes. */
void history_open(struct history *history, const char *directory, size_t capacity);
void history_close(struct history *history);

/* With nothing uncommitted. Offsets stay as they are; the oldest records go if they must. */
void history_resize(struct history *history, size_t capacity);

/* `bookmark` may be NULL. False if there was no room for it. */
bool history_commit(struct history *history, uint32_t source, const struct bookmark *bookmark);

struct bookmark *history_bookmarks(const struct history *history, uint32_t source, size_t *count);

/* Whether a record from `index` on that is now gone was a loss, which stood for many. */
bool history_has_dropped_loss(const struct history *history, uint64_t index);

/* By this wall-clock time, every record that is now gone had arrived. 0 if none is gone. */
int64_t history_dropped_until(const struct history *history);
/* The wall-clock time since which it has every record. */
int64_t history_whole_since(const struct history *history);

static inline size_t history_uncommitted(const struct history *history)
{
    return history->appended - history->head;
}

/* From the tail on. Valid until the next append. */
static inline const struct history_record *history_at(const struct history *history,
                                                      uint64_t offset)
{
    size_t place = offset - history->lap;

    return (const struct history_record *)(history->ring + (place < history->capacity
                                                                ? place
                                                                : place - history->capacity));
}

/* The index of the oldest final record, or of the next if there is none. */
static inline uint64_t history_oldest_index(const struct history *history)
{
    return history->tail < history->head ? history_at(history, history->tail)->index
                                         : history->next_index;
}

/* For history_append(). */
void history_make_room(struct history *history, size_t size);

/* The record is for the caller to finish with its trailer. What is uncommitted must stay below
 * half the capacity. */
static inline struct history_record *history_append(struct history *history, enum record_kind kind,
                                                    const struct event *event, size_t trailer_size)
{
    size_t size = record_size(event, trailer_size);

    if (history->appended + size > history->next_stop)
        history_make_room(history, size);
    struct history_record *record = (struct history_record *)history_at(history, history->appended);

    record_fill(record, size, kind, event);
    record->index = history->appended_index;
    history->appended_index = record_next_index(record);
    history->appended += size;
    if (event->head.type == EVENT_LOSS)
        history->last_loss_end = history->appended;
    return record;
}
