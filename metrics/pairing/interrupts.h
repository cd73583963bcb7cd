/*
 * Whether a kernel event came in an interrupt, so that the running thread had no part in it. ftrace
 * says so in the field `interrupt` of a wake-up. With LTTng it must be told from the events that
 * begin and end interrupts, which also say what kind each is.
 */
#pragma once

#include "metrics/event/event.h"
#include "metrics/util/table.h"

/* All zeros knows nothing. Clear `by_cpu` when done. */
struct interrupts {
    struct table by_cpu;
    unsigned levels_seen;
};

/* Call it for each point, in order of time. */
void interrupts_learn(struct interrupts *interrupts, const struct event *point, int cpu);

/* "timer", "network", "block", or else "irq" or "softirq"; empty if none is known. */
struct text interrupt_of(const struct interrupts *interrupts, const struct event *point, int cpu);
/* Whether the running thread is known to have caused the event itself. */
bool is_threads_own(const struct interrupts *interrupts, const struct event *point, int cpu);
