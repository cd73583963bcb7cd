#include "pmda/source/process/wait/scan_budget.h"

#define SCAN_BURST (3 * SECOND)

enum {
    SCAN_COST_FACTOR = 50
};

bool scan_begin(struct scan_budget *budget)
{
    budget->cpu_at_start = clock_read(CLOCK_THREAD_CPUTIME_ID);
    return budget->spent_until <= clock_read(CLOCK_MONOTONIC_RAW) + SCAN_BURST;
}

void scan_end(struct scan_budget *budget)
{
    int64_t cost = clock_read(CLOCK_THREAD_CPUTIME_ID) - budget->cpu_at_start;

    budget->spent_until =
        max_i64(budget->spent_until, clock_read(CLOCK_MONOTONIC_RAW)) + SCAN_COST_FACTOR * cost;
}
