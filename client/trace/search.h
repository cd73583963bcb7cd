/* Finds records in a store, by id or by time, reading only the chunks that may have them. */
#pragma once

#include "client/trace/store.h"

#define ALL_TIME ((struct time_range){TIME_MIN, TIME_MAX})

/* The span with that id, on any host, or NO_RECORD. The search spreads out from `near`, and beyond
 * some thousands of records it looks only for spans that meet `range`. */
record_ref store_find(const struct store *store, uint64_t id, record_ref near,
                      struct time_range range);
/* Remembers which far chunks meet the time of one chunk. All zeros is empty; free `far.items`. */
struct store_finder {
    const struct store_chunk *chunk;
    record_ref first, end;
    ARRAY_OF(size_t) far;
};

/* As store_find() at one time, for many searches in a row near each other. */
record_ref store_find_often(const struct store *store, struct store_finder *finder, uint64_t id,
                            record_ref near, int64_t time);
/* The span with that id among the records from `from` on. */
record_ref store_find_since(const struct store *store, uint64_t id, record_ref from);

/* Up to `limit` events that name the span as their parent, the earliest first, but for states.
 * Returns how many. */
size_t store_children(const struct store *store, record_ref ref, record_ref *children,
                      size_t limit);

/* A pass over the events that a store held when the pass began. The store may change meanwhile. */
struct store_scan {
    record_ref next, end;
    struct time_range range; /* events outside it may be skipped */
};

typedef void record_visitor(void *context, record_ref ref);

static inline struct store_scan store_scan_all(const struct store *store, struct time_range range)
{
    return (struct store_scan){store->first, store->end, range};
}

/* Visits up to a chunk of events, each once and by its newest record. Returns whether more are
 * left.
 */
bool store_scan_step(const struct store *store, struct store_scan *scan, record_visitor *visit,
                     void *context);
