/* Durations in buckets an eighth of an octave wide, which gives percentiles to within 7%. */
#pragma once

#include "metrics/util/base.h"

enum {
    HISTOGRAM_STEP_BITS = 3,
    HISTOGRAM_BUCKETS = 48 << HISTOGRAM_STEP_BITS
};

/* All zeros is empty. */
struct histogram {
    uint32_t counts[HISTOGRAM_BUCKETS];
    uint64_t longest;
};

void histogram_add(struct histogram *histogram, uint64_t duration);
uint64_t histogram_percentile(const struct histogram *histogram, unsigned percent);
/* Empties it. Call it before its memory is given up. */
void histogram_clear(struct histogram *histogram);
