/*
 * A store's spans, from any number of hosts, linked to their parents, children and the jobs that
 * they waited for. Every analysis reads this tree. It shows the store as it was at tree_begin(),
 * and is built in short steps, so that a dashboard can answer keys meanwhile.
 *
 * States are not among its spans; each span leads to the waits of its thread instead. Markers lie
 * under the program that made them. background.h says which programs run in the background.
 *
 * Where two hosts' clocks have no bound, a span that runs in the foreground of a parent on the
 * other host is moved inside that parent, with its descendants.
 */
#pragma once

#include "client/trace/search.h"
#include "client/trace/span_index.h"
#include "client/trace/wait.h"

/* Spans are numbered from 0. */
#define NO_SPAN ((UINT32_C(1) << 29) - 1)

struct tree_span {
    int64_t start, end; /* the record's, plus tree_shift() */
    record_ref ref;
    uint32_t parent : 29; /* NO_SPAN for a root */
    bool is_background : 1;
    bool has_waited : 1;
    bool is_repeat : 1; /* a program that another host has told of too; it counts for nothing */
};

struct span_list {
    const uint32_t *items;
    uint32_t count;
};

struct tree_wait {
    uint64_t waiter;         /* private */
    struct time_range range; /* the record's, unless it `is_inferred` */
    record_ref ref;
    uint32_t span;    /* of the process that waited, or NO_SPAN */
    uint32_t other;   /* of the process in the same trace that it waited for, or NO_SPAN */
    float share, cpu; /* as in wait_details */
    uint8_t kind;     /* enum wait_kind */
    bool is_inferred; /* waits like that of `ref`, which were too short to be seen */
    bool has_expired, was_woken; /* as in wait_details */
    bool is_misnamed;            /* the record's object and holder are not what ended it */
};

struct awaited_job {
    uint32_t span, awaited;
};

static inline int64_t wait_overlap(const struct tree_wait *wait, struct time_range range)
{
    return max_i64(0,
                   min_i64(wait->range.end, range.end) - max_i64(wait->range.start, range.start));
}

struct wait_list {
    const struct tree_wait *first, *end;
};

/* One host's part in a tree. */
struct host_scope {
    struct time_range range; /* the tree has at least the spans that meet it */
    int64_t now;             /* running spans last until then */
};

struct tree_scope {
    struct host_scope *hosts; /* from malloc(), for each host of the store; the tree frees it */
    record_ref trace_of;      /* only the spans of this record's trace; or NO_RECORD for all */
    bool skips_system;        /* see source_traits */
};

/* All zeros is empty. */
struct tree {
    const struct store *store;
    struct tree_scope scope;
    ARRAY_OF(struct tree_span) spans;
    uint32_t *top_down; /* every span, each followed by all that is below it */
    bool has_programs, has_scripts, has_system_spans, has_failures;
    bool has_marker_fields; /* of any span */
    bool has_cpu_times;     /* of any span, or may have once it ends */

    /* Private. */
    uint32_t *children, *first_child;
    ARRAY_OF(struct awaited_job) jobs; /* in order of the spans that waited */
    ARRAY_OF(struct tree_wait) waits;  /* in order of waiter, and then of time */
    struct span_index processes;       /* by process_key(), on the records' times */
    struct tree_builder *builder;      /* NULL once it is built */
    record_ref oldest;
};

void tree_begin(struct tree *tree, const struct store *store, struct tree_scope scope);
/* Takes about a millisecond. The tree may be read once this has returned false. */
bool tree_advance(struct tree *tree);
void tree_clear(struct tree *tree);

/* Whether the store has evicted records that the tree needs. It can then only be cleared. */
static inline bool tree_is_stale(const struct tree *tree)
{
    return tree->store && store_is_older(tree->oldest, tree->store->first);
}

/* In order of their ends. The children of NO_SPAN are the roots. */
static inline struct span_list tree_children(const struct tree *tree, uint32_t span)
{
    const uint32_t *first = &tree->first_child[(span + 1) & NO_SPAN];

    return (struct span_list){tree->children + first[0], first[1] - first[0]};
}

/* For a loop over a long list that reads the spans' records, which lie too far apart for the CPU to
 * foresee. */
static inline void tree_prefetch(const struct tree *tree, struct span_list list, uint32_t at)
{
    if (at + 16 < list.count)
        __builtin_prefetch(
            &store_record(tree->store, tree->spans.items[list.items[at + 16]].ref)->origin);
}

static inline uint64_t tree_id(const struct tree *tree, uint32_t span)
{
    return store_record(tree->store, tree->spans.items[span].ref)->id;
}

/* Whether there is such a span, and it was running just before `time`. */
static inline bool tree_span_covers(const struct tree *tree, uint32_t span, int64_t time)
{
    return span != NO_SPAN && tree->spans.items[span].start < time &&
           time <= tree->spans.items[span].end;
}

/* How far the span was moved to lie inside an ancestor on another host. */
static inline int64_t tree_shift(const struct tree *tree, uint32_t span)
{
    const struct tree_span *own = &tree->spans.items[span];

    return own->start - store_record(tree->store, own->ref)->time;
}

/* Of the background jobs that the span waited for and that started before `limit`, the last to end;
 * or NO_SPAN. */
uint32_t tree_awaited(const struct tree *tree, uint32_t span, int64_t limit);

/* The waits of the span's thread that overlap `range`, which is on the times of the records. */
struct wait_list tree_waits(const struct tree *tree, uint32_t span, struct time_range range);
/* The same for any thread, by its thread_key(). */
struct wait_list tree_waits_of(const struct tree *tree, uint64_t waiter, struct time_range range);

static inline const struct store_origin *tree_origin(const struct tree *tree, uint32_t span)
{
    return store_origin(tree->store, tree->spans.items[span].ref);
}

static inline bool tree_is_same_process(const struct tree *tree, uint32_t first, uint32_t second)
{
    return process_key(tree_origin(tree, first)) == process_key(tree_origin(tree, second));
}

static inline bool tree_is_same_trace(const struct tree *tree, uint32_t first, uint32_t second)
{
    struct text a = store_trace(tree->store, tree->spans.items[first].ref);
    struct text b = store_trace(tree->store, tree->spans.items[second].ref);

    return a.length == b.length && (!a.length || !memcmp(a.data, b.data, TRACE_ID_SIZE));
}

/* The last program or shell with that process_key() to start by `time`, which is on the times of
 * the records. It may have ended. NO_SPAN if there is none. */
uint32_t tree_process_at(const struct tree *tree, uint64_t process, int64_t time);

/* A shell takes any file with "#!" for a script. One that has no lines below it is just a program.
 */
bool tree_is_container(const struct tree *tree, uint32_t span);

/* The child of `ancestor` that is `span` or lies above it; NO_SPAN if there is none nearby. */
uint32_t tree_branch_to(const struct tree *tree, uint32_t ancestor, uint32_t span);

/* The record's own times, with a running span lasting until its host's `now`. */
static inline struct time_range tree_scope_extent(const struct tree_scope *scope,
                                                  const struct store *store, record_ref ref)
{
    const struct store_record *record = store_record(store, ref);
    struct time_range extent = record_extent(record);

    if (record->is_open)
        extent.end = max_i64(record->time, scope->hosts[store_origin(store, ref)->host].now);
    return extent;
}

/* What the ranges of all hosts cover together. */
struct time_range tree_scope_range(const struct tree_scope *scope, const struct store *store);

/* Analyses give their results to this: a stretch of one span, on the tree's times. */
typedef void stretch_visitor(void *context, uint32_t span, int64_t from, int64_t to);
