#include "pmda/effort.h"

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

struct effort effort_begin(struct credit *credit, bool *costly)
{
    struct effort effort = {.credit = credit, .costly = costly};

    if (credit) {
        effort.checked_at = clock_read(CLOCK_MONOTONIC);
        effort.cpu_at = clock_read(CLOCK_THREAD_CPUTIME_ID);
        repay(credit, effort.checked_at);
        effort.exhausted = *costly && credit->debt >= CREDIT_LIMIT;
    }
    return effort;
}

/* Processor time is dearer to read, but being preempted is not the filter's fault. */
static void settle(struct effort *effort, int64_t now)
{
    int64_t cpu = clock_read(CLOCK_THREAD_CPUTIME_ID);
    int64_t excess = cpu - effort->cpu_at - effort->allowance;

    *effort->costly = excess > MILLISECOND / 10;
    if (*effort->costly)
        effort->credit->debt += excess;
    effort->exhausted = *effort->costly && effort->credit->debt >= CREDIT_LIMIT;
    effort->checked_at = now;
    effort->cpu_at = cpu;
    effort->allowance = 0;
}

void effort_check(struct effort *effort)
{
    int64_t now = clock_read(CLOCK_MONOTONIC);

    if (now - effort->checked_at > MILLISECOND)
        settle(effort, now);
}

void effort_end(struct effort *effort)
{
    if (effort->credit && !effort->exhausted && effort->steps > 0)
        settle(effort, clock_read(CLOCK_MONOTONIC));
}
