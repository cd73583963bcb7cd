#include "metrics/util/histogram.h"

enum {
    STEPS = 1 << HISTOGRAM_STEP_BITS
};

static size_t bucket_of(uint64_t duration)
{
    if (duration < STEPS)
        return duration;
    unsigned shift = 63 - __builtin_clzll(duration) - HISTOGRAM_STEP_BITS;

    return min_size((size_t)shift * STEPS + (duration >> shift), HISTOGRAM_BUCKETS - 1);
}

static uint64_t middle_of(size_t bucket)
{
    if (bucket < STEPS)
        return bucket;
    unsigned shift = bucket / STEPS - 1;

    return ((uint64_t)(STEPS + bucket % STEPS) << shift) + (UINT64_C(1) << shift) / 2;
}

void histogram_add(struct histogram *histogram, uint64_t duration)
{
    if (duration > histogram->longest)
        histogram->longest = duration;
    if (++histogram->counts[bucket_of(duration)] < UINT32_MAX)
        return;
    /* Halving keeps the proportions. */
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        histogram->counts[i] -= histogram->counts[i] / 2;
}

uint64_t histogram_percentile(const struct histogram *histogram, unsigned percent)
{
    uint64_t total = 0, below = 0;
    size_t bucket = 0;

    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        total += histogram->counts[i];
    while ((below += histogram->counts[bucket]) * 100 < total * percent)
        bucket++;
    uint64_t middle = middle_of(bucket);
    return middle < histogram->longest ? middle : histogram->longest;
}

void histogram_clear(struct histogram *histogram)
{
    *histogram = (struct histogram){0};
}
