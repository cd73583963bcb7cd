/* The timer that would end a blocked system call. */
#pragma once

#include "metrics/util/base.h"

/* All zeros is unknown. */
struct call_timer {
    int64_t deadline; /* on CLOCK_MONOTONIC_RAW; INT64_MAX if the call has none */
    bool is_relative; /* so it is counted from now, and is late by as long as the call has lasted */
};

/* For a sleep, a futex or a poll of a 64-bit process, by the call's number and its six arguments.
 */
struct call_timer call_timer_read(int32_t pid, long number, const uint64_t *arguments);
