#include "pmda/source/ring/tsc.h"

#include "pmda/ring/system.h"

#include <math.h>

#define FIRST_MEASUREMENT (10 * MILLISECOND)

void tsc_meter_start(struct tsc_meter *meter)
{
    meter->raw = system_raw_and_tsc(&meter->tsc);
}

uint64_t tsc_meter_period(struct tsc_meter *meter)
{
    int64_t elapsed = system_clock(CLOCK_MONOTONIC_RAW) - meter->raw;
    if (!meter->tsc || (meter->period && elapsed < SECOND))
        return meter->period;
    if (elapsed < FIRST_MEASUREMENT)
        nanosleep(&(struct timespec){.tv_nsec = FIRST_MEASUREMENT - elapsed}, NULL);

    struct tsc_meter before = *meter;
    tsc_meter_start(meter);
    double period = 0x1p32 * (double)(meter->raw - before.raw) / (double)(meter->tsc - before.tsc);
    /* A suspend spoils one measurement, so a change has to show twice. */
    meter->is_in_doubt =
        before.period && !before.is_in_doubt && fabs(period / (double)before.period - 1) > 1e-4;
    if (!meter->is_in_doubt && period < 0x1p40)
        meter->period = (uint64_t)period;
    return meter->period;
}
