/*
 * A row: records in order of their start, as one line of the screen shows them.
 *
 * It is a B-tree whose every node has a digest of what lies below, so that a line costs
 * columns x log n at any zoom. Leaves hold only references, and the times stay in the store.
 */
#pragma once

#include "client/trace/store.h"

/* Where a row reads its times, and whether on each host's own wall clock. */
struct timebase {
    const struct store *store;
    bool raw;
};

struct entry {
    int64_t start, end; /* TIME_OPEN while it runs */
    record_ref ref;
    bool has_failed;
};

struct entry_list {
    struct entry *items;
    size_t count, capacity;
};

struct digest {
    struct time_range extent;
    int64_t busy;   /* the sum of the lengths */
    int64_t length; /* of the longest */
    record_ref longest, oldest;
    uint32_t count, failures;
};

struct subtree {
    struct digest digest;
    void *node;
};

/* All zeros is an empty row. */
struct row {
    struct subtree root;
    int height;
    struct entry last; /* the one that starts last, where nearly every new one is compared */
    size_t bytes;
};

struct entry entry_in_raw_time(const struct store *store, struct entry entry);

static inline struct entry entry_of(const struct timebase *timebase, record_ref ref)
{
    const struct record *record = store_record(timebase->store, ref);
    struct time_range extent = record_extent(record);
    struct entry entry = {extent.start, extent.end, ref, record_has_failed(record)};

    return timebase->raw ? entry_in_raw_time(timebase->store, entry) : entry;
}

static inline size_t row_count(const struct row *row)
{
    return row->root.digest.count;
}

static inline struct time_range row_extent(const struct row *row)
{
    return row_count(row) ? row->root.digest.extent : NO_RANGE;
}

void row_clear(struct row *row);
void row_insert(struct row *row, const struct timebase *timebase, const struct entry *entry);
/* Returns whether it was there. */
bool row_remove(struct row *row, const struct timebase *timebase, const struct entry *entry);
/* Moves the entries that lie wholly within `range` to the end of `taken`. */
void row_take(struct row *row, const struct timebase *timebase, struct time_range range,
              struct entry_list *taken);
/* Forgets the records that the store has evicted. Nothing else may be called until then. */
void row_purge(struct row *row, const struct timebase *timebase);

struct row_walk {
    struct time_range range; /* entries that meet it; `visit` may narrow it */
    bool backwards;
    bool only_failures;
    bool (*visit)(struct row_walk *walk, const struct entry *entry); /* false to stop */
    void *context;
};

/* In order of start. Returns false if `visit` stopped it. */
bool row_walk(const struct row *row, const struct timebase *timebase, struct row_walk *walk);
bool row_meets(const struct row *row, const struct timebase *timebase, struct time_range range);
