/*
 * Lengths of time, for percentiles. They are exact for up to HISTOGRAM_EXACT_MAX lengths. Beyond
 * that they are counted in 16 buckets for each doubling, so a percentile is within about 3%.
 */
#pragma once

#include "metrics/util/base.h"

enum {
    HISTOGRAM_EXACT_MAX = 384 /* as many as fit in the 3 KiB that the buckets take */
};

/* All zeros is empty. */
struct histogram {
    uint64_t count, shortest, longest;
    union {
        uint64_t *lengths; /* while they are few, in order */
        uint32_t *buckets;
    };
};

void histogram_add(struct histogram *histogram, uint64_t length);
void histogram_merge(struct histogram *sum, const struct histogram *part);
/* Frees its memory, and leaves it empty. */
void histogram_clear(struct histogram *histogram);

/* By nearest rank; 0 if it is empty. */
uint64_t histogram_percentile(const struct histogram *histogram, unsigned percent);
/* Counts the lengths in `count` bins of equal ratio, from the shortest to the longest. */
void histogram_bin(const struct histogram *histogram, uint64_t *bins, size_t count);
