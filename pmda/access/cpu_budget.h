/*
 * Limits the processor time that filters take, since clients choose them and they run under the
 * agent's lock. Each event earns an allowance that any sensible filter stays within. Time beyond
 * that is a debt of the filter's user, and a costly filter waits while that debt is at its limit.
 */
#pragma once

#include "metrics/util/base.h"

/* One user's. All zeros is no debt. */
struct cpu_account {
    int64_t debt;
    int64_t counted_at;
};

/* One stretch of filtering. */
struct cpu_budget {
    struct cpu_account *account; /* NULL where there is no filter to time */
    bool *costly;
    int64_t checked_at, cpu_at;
    int64_t allowance;
    unsigned steps;
    bool exhausted;
};

/* `*costly` is the filter's own note of whether it overspent last time, or has yet to show that it
 * does not. */
struct cpu_budget cpu_budget_begin(struct cpu_account *account, bool *costly);
void cpu_budget_check(struct cpu_budget *budget);
void cpu_budget_end(struct cpu_budget *budget);

enum {
    CPU_BUDGET_NS_PER_EVENT = 2000,
    CPU_BUDGET_NS_PER_BYTE = 10,
    CPU_BUDGET_STEPS_PER_CHECK = 8,
    CPU_BUDGET_LARGE_EVENT = 1024
};

/* Whether one more event of that size may be tested. */
static inline bool cpu_budget_step(struct cpu_budget *budget, size_t size)
{
    if (!budget->account)
        return true;
    budget->allowance += CPU_BUDGET_NS_PER_EVENT + CPU_BUDGET_NS_PER_BYTE * (int64_t)size;
    if (++budget->steps % CPU_BUDGET_STEPS_PER_CHECK == 0 || *budget->costly ||
        size > CPU_BUDGET_LARGE_EVENT)
        cpu_budget_check(budget);
    return !budget->exhausted;
}
