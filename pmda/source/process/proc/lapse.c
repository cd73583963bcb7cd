#include "pmda/source/process/proc/lapse.h"

#include "metrics/util/procfs.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define LONGEST_STOP (50 * MILLISECOND)
/* A CPU quota or a hypervisor may delay a wake-up without that showing as runnable time. */
#define LONGEST_OVERSLEEP (500 * MILLISECOND)
/* At work it waits for the disk, and for locks whose holders wait for a CPU in their turn. */
#define LONGEST_BLOCK (2 * SECOND)
#define LONGEST_WAIT_FOR_CPU (10 * SECOND)

enum {
    TRIES_MAX = 8
};

bool stretch_is_lapse(struct stretch stretch)
{
    int64_t late = stretch.length - stretch.planned_sleep - stretch.cpu;
    int64_t blocked = late - stretch.runnable;

    if (stretch.was_stopped && late > LONGEST_STOP)
        return true;
    return stretch.planned_sleep ? blocked > LONGEST_OVERSLEEP || late > LONGEST_WAIT_FOR_CPU
                                 : blocked > LONGEST_BLOCK + stretch.runnable;
}

static bool take_continue_signal(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGCONT);
    return sigtimedwait(&signals, NULL, &(struct timespec){0}) == SIGCONT;
}

bool lapse_check(struct lapse_meter *meter, int64_t planned_sleep, struct lapse *lapse)
{
    struct lapse_meter before = *meter;
    bool is_known, was_stopped = false;
    int64_t began;

    if (!before.time)
        meter->schedstat = proc_open("/proc/thread-self/schedstat");
    /* Again if it was held up meanwhile, since the counters must be those of `time`. */
    int tries = 0;
    do {
        char line[96] = "", *rest;
        began = clock_read(CLOCK_MONOTONIC_RAW);
        was_stopped |= take_continue_signal();
        is_known = pread(meter->schedstat, line, sizeof line - 1, 0) > 0;
        meter->cpu = strtoll(line, &rest, 10);
        meter->runnable = strtoll(rest, NULL, 10);
        meter->time = clock_read(CLOCK_MONOTONIC_RAW);
    } while (meter->time - began > LONGEST_STOP && ++tries < TRIES_MAX);
    *lapse = (struct lapse){before.time, meter->time};
    return before.time && (is_known || was_stopped) &&
           stretch_is_lapse((struct stretch){meter->time - before.time, meter->cpu - before.cpu,
                                             meter->runnable - before.runnable, planned_sleep,
                                             was_stopped});
}

void lapse_meter_close(struct lapse_meter *meter)
{
    if (meter->time && meter->schedstat >= 0)
        close(meter->schedstat);
}
