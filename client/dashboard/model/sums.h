/* The usual charts, which add up plain metrics: derived ones would cost archives a second pass. */
#pragma once

#include <stddef.h>

enum {
    SUM_COUNT = 4,
    SUM_PARTS_MAX = 4
};

struct metric_sum {
    const char *name; /* asks for it, in the place of a metric's name */
    const char *title, *summary;
    const char *parts[SUM_PARTS_MAX + 1]; /* up to a NULL */
};

extern const struct metric_sum sums[SUM_COUNT];

/* Both give NULL if there is none. */
const struct metric_sum *sum_named(const char *name);
const struct metric_sum *sum_with_part(const char *metric);
