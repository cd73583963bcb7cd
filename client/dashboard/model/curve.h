/* The samples of one counter, with the true least and greatest kept at every zoom. */
#pragma once

#include "metrics/util/array.h"
#include "metrics/util/time_range.h"

struct curve_point {
    int64_t start, end; /* it stands for the time after `start`, up to `end` */
    double value;
};

struct curve_summary {
    double least, most;
    double area;     /* the sum of value x time */
    int64_t covered; /* the time that has readings */
    size_t count;
};

/* All zeros is an empty curve. */
struct curve {
    ARRAY_OF(struct curve_point) readings;
    ARRAY_OF(struct curve_summary) blocks; /* one for each whole block of readings */
};

void curve_clear(struct curve *curve);
size_t curve_bytes(const struct curve *curve);

/* A value that is not finite, or no later than the last, is ignored. */
void curve_add(struct curve *curve, int64_t time, int64_t interval, double value);
/* The same, but a value for the same time as the last is added to it. */
void curve_accumulate(struct curve *curve, int64_t time, int64_t interval, double value);
/* Saves a quarter of the memory: the older half keeps only the extremes of every four readings. */
void curve_thin(struct curve *curve);

/* Takes the readings of `finer` in place of its own of that time, if they are more. */
void curve_refine(struct curve *curve, const struct curve *finer);

struct time_range curve_extent(const struct curve *curve);
/* Of the readings that meet `range`; `count` is 0 if none does. */
struct curve_summary curve_summarise(const struct curve *curve, struct time_range range);

static inline double curve_mean(const struct curve_summary *level)
{
    return level->covered ? level->area / level->covered : level->most;
}
