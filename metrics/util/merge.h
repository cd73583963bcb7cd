/* Merges streams by the time of each one's next record: a binary heap. It owns no stream. */
#pragma once

#include "metrics/util/base.h"

struct merge_entry {
    int64_t time;
    size_t stream; /* the caller's number for it; of two with one time, the lower comes first */
};

/* All zeros is empty. While `count` is not 0, entries[0] is the earliest. */
struct merge {
    struct merge_entry *entries;
    size_t count, capacity;
};

void merge_add(struct merge *merge, size_t stream, int64_t time);
/* The earliest stream has moved on to `time`, or has ended. */
void merge_advance(struct merge *merge, int64_t time);
void merge_drop(struct merge *merge);
void merge_free(struct merge *merge);
