/*
 * The host's own clocks, where stamps enter. `simulate` is applied here, so the rest of the code
 * sees only a local clock (CLOCK_MONOTONIC_RAW, made to drift) and a wall clock (made wrong), and
 * cannot tell that they are not real. One thread at a time.
 */
#pragma once

#include "metrics/clock/line.h"

struct simulation {
    int64_t offset;
    double rate;
};

struct host_clock {
    uint64_t steps;             /* of the wall clock, real or simulated */
    struct clock_line to_local; /* from the raw clock */
    struct clock_line error;    /* from the real wall clock to the simulated one */

    struct simulation simulation;
    struct clock_line wall; /* from the raw clock to the real wall clock, at the last reading */
    struct clock_line base; /* the reading that the wall clock's rate was last measured at */
    int64_t set_by;         /* the wall clock less CLOCK_MONOTONIC, which only a step changes */
    int64_t stepped_at;
};

void host_clock_init(struct host_clock *host, struct simulation simulation);
/* A new offset is a step of the wall clock. The local clock only ever changes its rate. */
void host_clock_simulate(struct host_clock *host, struct simulation simulation);

/* Takes a reading, and returns the local time. */
int64_t host_clock_read(struct host_clock *host);

/* From the local clock to the wall clock, at the last reading. */
struct clock_line host_clock_wall(const struct host_clock *host);

/* The earliest and the latest local time that a socket's stamp can stand for; take a reading after
 * getting the stamp. False if a step of the wall clock may have spoilt it. */
bool host_clock_convert(const struct host_clock *host, int64_t stamp, int64_t *earliest,
                        int64_t *latest);

/* A descriptor that becomes readable when the wall clock is set, or -1. Reading it clears it. */
int host_clock_watch(void);
