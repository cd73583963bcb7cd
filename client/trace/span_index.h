/* Spans by a key, such as their thread, and then by a time. */
#pragma once

#include "metrics/util/array.h"

struct indexed_span {
    uint64_t key;
    int64_t time;
    uint32_t span;
};

/* All zeros is empty. Fill it with ARRAY_PUSH, and sort it before the first search. */
struct span_index {
    struct indexed_span *items;
    size_t count, capacity;
};

void span_index_sort(struct span_index *index);

/* The last with that key whose time is before `time`, or NULL. */
const struct indexed_span *span_index_before(const struct span_index *index, uint64_t key,
                                             int64_t time);
/* The first with that key whose time is not, or NULL. */
const struct indexed_span *span_index_from(const struct span_index *index, uint64_t key,
                                           int64_t time);
/* The one before `entry`, if it has the same key; or NULL. */
const struct indexed_span *span_index_previous(const struct span_index *index,
                                               const struct indexed_span *entry);
