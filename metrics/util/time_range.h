/* Arithmetic on times and ranges of time. */
#pragma once

#include "metrics/util/base.h"

#define TIME_MIN INT64_MIN
#define TIME_MAX INT64_MAX

/* Both ends belong to it. */
struct time_range {
    int64_t start, end;
};

/* Times are held within these, so that sums and differences cannot overflow. */
#define TIME_EARLIEST (-(INT64_C(1) << 60))
#define TIME_LATEST (INT64_C(1) << 62)
/* The end of a span that is running. */
#define TIME_OPEN TIME_MAX

#define NO_RANGE ((struct time_range){TIME_MAX, TIME_MIN})

static inline int64_t clamp_i64(int64_t value, int64_t low, int64_t high)
{
    return max_i64(low, min_i64(value, high));
}

static inline int64_t time_clamp(int64_t time)
{
    return clamp_i64(time, TIME_EARLIEST, TIME_LATEST);
}

/* The greatest multiple of `step` that is not above `time`. */
static inline int64_t time_floor(int64_t time, int64_t step)
{
    return time - ((time % step) + step) % step;
}

static inline bool range_is_empty(struct time_range range)
{
    return range.start > range.end;
}

static inline bool range_holds(struct time_range range, int64_t time)
{
    return range.start <= time && time <= range.end;
}

static inline bool range_covers(struct time_range outer, struct time_range inner)
{
    return outer.start <= inner.start && inner.end <= outer.end;
}

static inline bool ranges_meet(struct time_range a, struct time_range b)
{
    return a.start <= b.end && b.start <= a.end;
}

static inline struct time_range range_union(struct time_range a, struct time_range b)
{
    return (struct time_range){min_i64(a.start, b.start), max_i64(a.end, b.end)};
}
