#include "pmda/access/cpu_budget.h"

#include <time.h>

/* A user may spend this much at once, and a tenth of one core in the long run. */
#define DEBT_LIMIT (50 * MILLISECOND)
enum {
    REPAYMENT_DIVISOR = 10
};

static void repay(struct cpu_account *account, int64_t now)
{
    account->debt = max_i64(0, account->debt - (now - account->counted_at) / REPAYMENT_DIVISOR);
    account->counted_at = now;
}

struct cpu_budget cpu_budget_begin(struct cpu_account *account, bool *costly)
{
    struct cpu_budget budget = {.account = account, .costly = costly};

    if (account) {
        budget.checked_at = clock_read(CLOCK_MONOTONIC);
        budget.cpu_at = clock_read(CLOCK_THREAD_CPUTIME_ID);
        repay(account, budget.checked_at);
        budget.exhausted = *costly && account->debt >= DEBT_LIMIT;
    }
    return budget;
}

/* Processor time is dearer to read, but being preempted is not the filter's fault. */
static void charge(struct cpu_budget *budget, int64_t now)
{
    int64_t cpu = clock_read(CLOCK_THREAD_CPUTIME_ID);
    int64_t excess = cpu - budget->cpu_at - budget->allowance;

    *budget->costly = excess > MILLISECOND / 10;
    if (*budget->costly)
        budget->account->debt += excess;
    budget->exhausted = *budget->costly && budget->account->debt >= DEBT_LIMIT;
    budget->checked_at = now;
    budget->cpu_at = cpu;
    budget->allowance = 0;
}

void cpu_budget_check(struct cpu_budget *budget)
{
    int64_t now = clock_read(CLOCK_MONOTONIC);

    if (now - budget->checked_at > MILLISECOND)
        charge(budget, now);
}

void cpu_budget_end(struct cpu_budget *budget)
{
    if (budget->account && !budget->exhausted && budget->steps > 0)
        charge(budget, clock_read(CLOCK_MONOTONIC));
}
