/*
 * A row: records in order of their start, as one line of the screen shows them.
 *
 * It is a B-tree whose every node has a summary of what lies below, so that a line costs
 * columns x log n at any zoom. Leaves hold only references, and the times stay in the store.
 */
#pragma once

#include "client/trace/store.h"

/* The short events that one record stands for. The record is the longest of them, unchanged. */
struct record_fold {
    int64_t before, after; /* how far they reach beyond it */
    int64_t busy;
    uint64_t count : 63; /* 0 for a record that stands for itself alone */
    bool has_other_names : 1;
};

struct record_folds {
    int64_t stretch; /* spans of this length or less may be folded; 0 if none is */
    ARRAY_OF(struct record_fold) by_record; /* from the store's first; it may lack the last ones */
};

/* Where a row reads its times, and whether on each host's own wall clock. */
struct timebase {
    const struct store *store;
    bool raw;
    const struct record_folds *folds; /* or NULL */
};

/* NULL unless the record stands for several events. */
static inline struct record_fold *fold_of(const struct timebase *timebase, record_ref ref)
{
    const struct record_folds *folds = timebase->folds;
    size_t at = ref - timebase->store->first;

    return folds && at < folds->by_record.count && folds->by_record.items[at].count
               ? &folds->by_record.items[at]
               : NULL;
}

struct row_entry {
    int64_t start, end; /* TIME_OPEN while it runs */
    record_ref ref;
    bool has_failed;
};

struct row_entries {
    struct row_entry *items;
    size_t count, capacity;
};

struct row_summary {
    struct time_range extent;
    int64_t busy;   /* the sum of the lengths */
    int64_t length; /* of the longest */
    record_ref longest, oldest;
    uint32_t count, failures;
};

struct subtree {
    struct row_summary summary;
    void *node;
};

/* The nodes, which only row.c and columns.c read. */
enum {
    LEAF_MAX = 48,
    BRANCH_MAX = 16,
};

struct row_leaf {
    uint32_t count;
    record_ref refs[LEAF_MAX];
};

struct row_branch {
    uint32_t count;
    struct subtree children[BRANCH_MAX];
};

static inline struct row_summary summary_of(const struct timebase *timebase,
                                            const struct row_entry *entry)
{
    const struct record_fold *fold = fold_of(timebase, entry->ref);
    int64_t length = entry->end == TIME_OPEN ? 0 : entry->end - entry->start;
    struct row_summary summary = {
        {entry->start, entry->end}, length, length, entry->ref, entry->ref, 1, entry->has_failed};

    if (fold) {
        summary.busy = fold->busy;
        summary.length -= fold->before + fold->after;
        summary.count = fold->count;
        summary.failures *= fold->count;
    }
    return summary;
}

/* All zeros is an empty row. */
struct row {
    struct subtree root;
    int height;
    struct row_entry last; /* the one that starts last, where nearly every new one is compared */
    size_t bytes;
};

struct row_entry row_entry_in_raw_time(const struct store *store, struct row_entry entry);

/* The record's own times, even if it stands for a fold. */
static inline struct row_entry record_entry(const struct timebase *timebase, record_ref ref)
{
    const struct store_record *record = store_record(timebase->store, ref);
    struct time_range extent = record_extent(record);
    struct row_entry entry = {extent.start, extent.end, ref, record->has_failed};

    return timebase->raw ? row_entry_in_raw_time(timebase->store, entry) : entry;
}

static inline struct row_entry row_entry_of(const struct timebase *timebase, record_ref ref)
{
    const struct record_fold *fold = fold_of(timebase, ref);
    struct row_entry entry = record_entry(timebase, ref);

    if (fold) {
        entry.start -= fold->before;
        entry.end += fold->after;
    }
    return entry;
}

static inline size_t row_count(const struct row *row)
{
    return row->root.summary.count;
}

static inline struct time_range row_extent(const struct row *row)
{
    return row_count(row) ? row->root.summary.extent : NO_RANGE;
}

void row_clear(struct row *row);
void row_insert(struct row *row, const struct timebase *timebase, const struct row_entry *entry);
/* Returns whether it was there. */
bool row_remove(struct row *row, const struct timebase *timebase, const struct row_entry *entry);
/* Moves the entries that lie wholly within `range` to the end of `taken`. */
void row_take(struct row *row, const struct timebase *timebase, struct time_range range,
              struct row_entries *taken);
/* Forgets the records that the store has evicted. Nothing else may be called until then. */
void row_purge(struct row *row, const struct timebase *timebase);

struct row_walk {
    struct time_range range; /* entries that meet it; `visit` may narrow it */
    bool backwards;
    bool only_failures;
    bool (*visit)(struct row_walk *walk, const struct row_entry *entry); /* false to stop */
    void *context;
};

/* In order of start. Returns false if `visit` stopped it. */
bool row_walk(const struct row *row, const struct timebase *timebase, struct row_walk *walk);
bool row_meets(const struct row *row, const struct timebase *timebase, struct time_range range);
