#include "pmda/access/cpu_budget.h"

#include <time.h>

/* A user may spend this much at once, and a tenth of one core in the long run. */
#define CREDIT_LIMIT (50 * MILLISECOND)
enum {
    REPAYMENT_DIVISOR = 10
};

static void repay(struct credit *credit, int64_t now)
{
    credit->debt = max_i64(0, credit->debt - (now - credit->counted_at) / REPAYMENT_DIVISOR);
    credit->counted_at = now;
}

struct cpu_budget cpu_budget_begin(struct credit *credit, bool *costly)
{
    struct cpu_budget budget = {.credit = credit, .costly = costly};

    if (credit) {
        budget.checked_at = clock_read(CLOCK_MONOTONIC);
        budget.cpu_at = clock_read(CLOCK_THREAD_CPUTIME_ID);
        repay(credit, budget.checked_at);
        budget.exhausted = *costly && credit->debt >= CREDIT_LIMIT;
    }
    return budget;
}

/* Processor time is dearer to read, but being preempted is not the filter's fault. */
static void settle(struct cpu_budget *budget, int64_t now)
{
    int64_t cpu = clock_read(CLOCK_THREAD_CPUTIME_ID);
    int64_t excess = cpu - budget->cpu_at - budget->allowance;

    *budget->costly = excess > MILLISECOND / 10;
    if (*budget->costly)
        budget->credit->debt += excess;
    budget->exhausted = *budget->costly && budget->credit->debt >= CREDIT_LIMIT;
    budget->checked_at = now;
    budget->cpu_at = cpu;
    budget->allowance = 0;
}

void cpu_budget_check(struct cpu_budget *budget)
{
    int64_t now = clock_read(CLOCK_MONOTONIC);

    if (now - budget->checked_at > MILLISECOND)
        settle(budget, now);
}

void cpu_budget_end(struct cpu_budget *budget)
{
    if (budget->credit && !budget->exhausted && budget->steps > 0)
        settle(budget, clock_read(CLOCK_MONOTONIC));
}
