/*
 * Measures the TSC against CLOCK_MONOTONIC_RAW. A producer pairs the two every few tens of
 * milliseconds, so a period that is right to some parts in a million is enough.
 */
#pragma once

#include "metrics/util/base.h"

struct tsc_meter {
    int64_t raw; /* at the start of the current measurement */
    uint64_t tsc;
    uint64_t period;
    bool is_in_doubt;
};

void tsc_meter_start(struct tsc_meter *meter);

/* In ns a tick, times 2^32. Within 10 ms of the start, it waits. */
uint64_t tsc_meter_period(struct tsc_meter *meter);
