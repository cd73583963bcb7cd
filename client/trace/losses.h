/* The sum of the losses that events have reported. */
#pragma once

#include "metrics/util/base.h"

/* All zeros is none. */
struct loss_total {
    int64_t records;
    int64_t uncounted; /* losses of an unknown number of records */
};

static inline void loss_total_add(struct loss_total *total, int64_t count)
{
    total->records = wrapping_add(total->records, max_i64(count, 0));
    total->uncounted += count < 0;
}

static inline bool loss_total_is_any(const struct loss_total *total)
{
    return total->records != 0 || total->uncounted != 0;
}
