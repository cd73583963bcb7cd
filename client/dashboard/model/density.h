/* How many events there were when, over all that was ever seen, in a fixed space. */
#pragma once

#include "metrics/util/time_range.h"

enum {
    DENSITY_BUCKETS = 4096
};

/* All zeros is empty. Buckets double in width whenever a time does not fit. */
struct density {
    int64_t first, last; /* the buckets in use, as time >> shift */
    int shift;
    bool is_used;
    struct density_bucket {
        uint64_t events;
        bool has_failures, is_used;
    } buckets[DENSITY_BUCKETS]; /* a ring */
};

/* The events are spread evenly over the range. */
void density_add(struct density *density, struct time_range range, uint64_t count,
                 bool have_failed);
/* The events in `range`, with a share of each bucket that lies partly in it. */
double density_count(const struct density *density, struct time_range range, bool *has_failures);
/* The nearest time in that direction at which there may be events; TIME_MIN or TIME_MAX if none. */
int64_t density_next(const struct density *density, int64_t time, bool backwards);
