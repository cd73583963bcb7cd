/* What the clock's own source may do to it, from the source's thread. */
#pragma once

#include "metrics/clock/timeline.h"
#include "pmda/clock/clock.h"

/* Holds up placing until clock_end_steering(), so do no I/O in between. Every stamp that has been
 * placed is older than `*now`: change the timeline from then on only. */
struct timeline *clock_begin_steering(struct clock *clock, int64_t *now);
void clock_end_steering(struct clock *clock);
