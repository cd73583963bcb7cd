/* Finds the stretches in which the calling thread should have looked at processes, and did not. */
#pragma once

#include "metrics/util/base.h"

/* On the raw clock. */
struct lapse {
    int64_t from, until;
};

/* How a thread spent the time between two checks. */
struct stretch {
    int64_t length, cpu, runnable;
    int64_t planned_sleep; /* 0 if it was at work */
    bool was_stopped;
};

bool stretch_is_lapse(struct stretch stretch);

/* All zeros before its first check. */
struct lapse_meter {
    int schedstat;
    int64_t time, cpu, runnable;
};

/* Whether the time since the last check is a lapse. Every thread must have SIGCONT blocked. */
bool lapse_check(struct lapse_meter *meter, int64_t planned_sleep, struct lapse *lapse);
void lapse_meter_close(struct lapse_meter *meter);
