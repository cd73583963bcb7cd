/* The host's wall clock as a line on its raw clock. One thread at a time. */
#pragma once

#include "metrics/clock/timeline.h"

/* All zeros has not been read yet. */
struct wall {
    int64_t raw, time; /* the last reading */
    int64_t set_by;    /* the wall clock less CLOCK_MONOTONIC, which only a step changes */
    double rate;       /* how much faster than the raw clock it runs */
};

/* Takes a reading, and returns whether the clock has been stepped since the last. */
bool wall_read(struct wall *wall);

struct clock_aim wall_aim(const struct wall *wall, int64_t raw);
