/*
 * The latest stretches of corrected time whose bounds proved wrong, for events that were placed
 * before that came to light. No I/O and no pointers, so it is kept across restarts.
 */
#pragma once

#include "metrics/event/event.h"

enum {
    CLOCK_GAPS_KEPT = 64
};

/* Corrected times can be compared only within an epoch. */
struct clock_moment {
    int64_t time;
    uint16_t epoch;
};

/* All zeros has none. */
struct clock_gaps {
    uint64_t count; /* ever added */
    struct clock_gap {
        struct clock_moment from, until;
    } latest[CLOCK_GAPS_KEPT];
};

/* They are added in the order of their ends. */
void clock_gaps_add(struct clock_gaps *gaps, struct clock_gap gap);

/* False if no gap can change an event that has this clock tag, and starts at this time or later. */
bool clock_gaps_reach(const struct clock_gaps *gaps, const struct event_head *head);

/* Makes an event uncertain if it starts in a gap. */
void clock_gaps_apply(const struct clock_gaps *gaps, struct event_head *head);
