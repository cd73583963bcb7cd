/*
 * Rations the processor time that filters take, since clients choose them and they run under the
 * agent's lock. Each event earns an allowance that any sensible filter stays within. Time beyond
 * that comes out of its user's credit, and a filter that overspends waits while there is none.
 */
#pragma once

#include "metrics/base.h"

/* All zeros is full credit. */
struct credit {
    int64_t debt;
    int64_t counted_at;
};

/* One stretch of filtering. */
struct effort {
    struct credit *credit; /* NULL where there is no filter to time */
    bool *costly;
    int64_t checked_at, cpu_at;
    int64_t allowance;
    unsigned steps;
    bool exhausted;
};

/* `*costly` is the filter's own note of whether it overspent last time, or has yet to show that it
 * does not. */
struct effort effort_begin(struct credit *credit, bool *costly);
void effort_check(struct effort *effort);
void effort_end(struct effort *effort);

enum {
    EFFORT_NS_PER_EVENT = 2000,
    EFFORT_NS_PER_BYTE = 10,
    EFFORT_STEPS_PER_CHECK = 8,
    EFFORT_LARGE_EVENT = 1024
};

/* Whether one more event of that size may be tested. */
static inline bool effort_step(struct effort *effort, size_t size)
{
    if (!effort->credit)
        return true;
    effort->allowance += EFFORT_NS_PER_EVENT + EFFORT_NS_PER_BYTE * (int64_t)size;
    if (++effort->steps % EFFORT_STEPS_PER_CHECK == 0 || *effort->costly ||
        size > EFFORT_LARGE_EVENT)
        effort_check(effort);
    return !effort->exhausted;
}
