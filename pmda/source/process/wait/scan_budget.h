/* Lets searches that grow with the whole machine take about 2% of a CPU. */
#pragma once

#include "metrics/util/base.h"

/* All zeros is full. */
struct scan_budget {
    int64_t spent_until, cpu_at_start;
};

bool scan_begin(struct scan_budget *budget);
void scan_end(struct scan_budget *budget);
