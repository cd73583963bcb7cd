/*
 * The offsets between two clocks that a run of messages allows at any time, if the
 * rate stays within a range. Private to metrics/clock/.
 */
#pragma once

#include "metrics/clock/fit.h"

/* Set the range of rates, and the rest to zero. */
struct offset_bounds {
    double rate_low, rate_high;
    struct offset_bounds_limits *limits;
    size_t count;
    int64_t base; /* the offset that the limits are measured from */
};

/* Once. The messages are in order of local time, and there is at least one. */
void offset_bounds_fill(struct offset_bounds *bounds, const struct clock_message *messages,
                        size_t count);
void offset_bounds_free(struct offset_bounds *bounds);

/* How far the truth can be from `line` at its anchor. Messages must have gone both ways. */
int64_t offset_bounds_bound(const struct offset_bounds *bounds, const struct clock_line *line);

/* In an array whose elements start with a time: the last that is at most `time`, or else 0. */
size_t find_last_by_time(const void *array, size_t count, size_t size, int64_t time);
