#include "metrics/util/histogram.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    STEP_BITS = 4,
    STEPS = 1 << STEP_BITS,
    BUCKETS = 48 * STEPS, /* the last takes all from 26 days on */
};

static size_t bucket_of(uint64_t length)
{
    if (length < STEPS)
        return length;
    unsigned shift = 63 - __builtin_clzll(length) - STEP_BITS;

    return min_size((size_t)shift * STEPS + (length >> shift), BUCKETS - 1);
}

static uint64_t middle_of(const struct histogram *histogram, size_t bucket)
{
    if (bucket < STEPS)
        return bucket;
    unsigned shift = bucket / STEPS - 1;
    uint64_t middle = ((uint64_t)(STEPS + bucket % STEPS) << shift) + (UINT64_C(1) << shift) / 2;

    return middle < histogram->shortest ? histogram->shortest
                                        : min_size(middle, histogram->longest);
}

static void add_exactly(struct histogram *histogram, uint64_t length)
{
    size_t at = histogram->count;

    if ((at & (at - 1)) == 0)
        histogram->lengths = must_realloc(
            histogram->lengths, min_size(at ? 2 * at : 1, HISTOGRAM_EXACT_MAX), sizeof length);
    for (; at > 0 && histogram->lengths[at - 1] > length; at--)
        histogram->lengths[at] = histogram->lengths[at - 1];
    histogram->lengths[at] = length;
}

void histogram_add(struct histogram *histogram, uint64_t length)
{
    if (histogram->count == 0 || length < histogram->shortest)
        histogram->shortest = length;
    if (length > histogram->longest)
        histogram->longest = length;
    if (histogram->count == HISTOGRAM_EXACT_MAX) {
        uint32_t *buckets = must_calloc(BUCKETS, sizeof *buckets);
        for (size_t i = 0; i < HISTOGRAM_EXACT_MAX; i++)
            buckets[bucket_of(histogram->lengths[i])]++;
        free(histogram->lengths);
        histogram->buckets = buckets;
    }
    if (histogram->count < HISTOGRAM_EXACT_MAX)
        add_exactly(histogram, length);
    else if (++histogram->buckets[bucket_of(length)] == UINT32_MAX)
        for (size_t i = 0; i < BUCKETS; i++) /* Halving keeps the proportions. */
            histogram->buckets[i] -= histogram->buckets[i] / 2;
    histogram->count++;
}

void histogram_merge(struct histogram *sum, const struct histogram *part)
{
    if (part->count <= HISTOGRAM_EXACT_MAX) {
        for (size_t i = 0; i < part->count; i++)
            histogram_add(sum, part->lengths[i]);
        return;
    }
    struct histogram before = *sum;

    *sum = *part;
    sum->buckets = memcpy(must_calloc(BUCKETS, sizeof *sum->buckets), part->buckets,
                          BUCKETS * sizeof *sum->buckets);
    if (before.count <= HISTOGRAM_EXACT_MAX) {
        histogram_merge(sum, &before);
    } else {
        for (size_t i = 0; i < BUCKETS; i++)
            sum->buckets[i] = min_size((size_t)sum->buckets[i] + before.buckets[i], UINT32_MAX - 1);
        sum->count += before.count;
        sum->shortest = min_size(sum->shortest, before.shortest);
        sum->longest = before.longest > sum->longest ? before.longest : sum->longest;
    }
    histogram_clear(&before);
}

void histogram_clear(struct histogram *histogram)
{
    free(histogram->lengths);
    *histogram = (struct histogram){0};
}

static uint64_t rank_of(uint64_t total, unsigned percent)
{
    return percent ? (total * percent + 99) / 100 : 1;
}

uint64_t histogram_percentile(const struct histogram *histogram, unsigned percent)
{
    uint64_t total = 0, seen = 0;
    size_t bucket = 0;

    if (histogram->count <= HISTOGRAM_EXACT_MAX)
        return histogram->count ? histogram->lengths[rank_of(histogram->count, percent) - 1] : 0;
    for (size_t i = 0; i < BUCKETS; i++)
        total += histogram->buckets[i];
    while ((seen += histogram->buckets[bucket]) < rank_of(total, percent))
        bucket++;
    return middle_of(histogram, bucket);
}

void histogram_bin(const struct histogram *histogram, uint64_t *bins, size_t count)
{
    bool is_exact = histogram->count <= HISTOGRAM_EXACT_MAX;
    double low = log1p((double)histogram->shortest),
           width = log1p((double)histogram->longest) - low;

    memset(bins, 0, count * sizeof *bins);
    for (size_t i = 0; i < (is_exact ? histogram->count : BUCKETS); i++) {
        double length = (double)(is_exact ? histogram->lengths[i] : middle_of(histogram, i));
        double place = width > 0 ? fmax(log1p(length) - low, 0) / width * (double)count : 0;
        bins[min_size((size_t)place, count - 1)] += is_exact ? 1 : histogram->buckets[i];
    }
}
