/*
 * The timeline: the mapping from a host's raw clock to corrected time, as straight pieces.
 *
 * Steering changes only the future, so a stamp is always placed at the same time. Within an epoch
 * the mapping is continuous and never falls. It has no pointers and is valid after every store,
 * so it can live in a mapped file. One thread at a time.
 */
#pragma once

#include "metrics/clock/line.h"

enum {
    TIMELINE_PIECES = 4096
};

/* Where corrected time should be. Rates are in ns for each ns of the raw clock. */
struct clock_aim {
    int64_t raw, time;
    double rate;        /* how much faster than the raw clock it runs */
    int64_t offset;     /* `time` less the host's wall clock */
    double offset_rate; /* how fast that grows */
    int64_t bound;
    double bound_rate;
    uint32_t quality; /* enum clock_quality */
    uint32_t is_wall; /* it is the wall clock itself, so tags say that nothing was corrected */
};

struct timeline_piece {
    struct clock_aim line;  /* holds from line.raw until the next piece */
    int64_t uncertain_from; /* raw; INT64_MAX unless a step came to light afterwards */
    uint64_t epoch;
};

/* All zeros is empty; it must be given a jump before anything is placed. */
struct timeline {
    uint64_t first, end; /* the pieces in use, counted from the first ever */
    struct timeline_piece pieces[TIMELINE_PIECES];
};

/* The stamps in [from, until) have one tag, and are placed by timeline_window_place(). */
struct timeline_window {
    int64_t from, until;
    int64_t raw, time;
    double rate;
    struct clock_tag tag;
};

/* For one that was read from a file. An empty one is not valid. */
bool timeline_is_valid(const struct timeline *timeline);

/* Forgets every piece, for a raw clock that has started again, and begins the next epoch. */
void timeline_restart(struct timeline *timeline, const struct clock_aim *aim);

/* Begins a new epoch at aim->raw. Bounds since the raw time `sure_until` are withdrawn. */
void timeline_jump(struct timeline *timeline, const struct clock_aim *aim, int64_t sure_until);

/* Closes on `aim` over `period`, or longer if that needs a rate above `slew_max`, and then keeps
 * to it. What is not yet corrected counts in the bound. */
void timeline_slew(struct timeline *timeline, const struct clock_aim *aim, int64_t period,
                   double slew_max);

/* Stamps are taken to be within CLOCK_STAMP_MAX of zero; others count as that. */
#define CLOCK_STAMP_MAX (INT64_C(1) << 61)
struct timeline_window timeline_window(const struct timeline *timeline, int64_t raw);

static inline int64_t timeline_window_place(const struct timeline_window *window, int64_t raw)
{
    int64_t elapsed = raw - window->raw;

    return window->time + elapsed + (int64_t)((double)elapsed * window->rate);
}

int64_t timeline_place(const struct timeline *timeline, int64_t raw, struct clock_tag *tag);

/* Places a reading of the host's wall clock, by the last time that the clock read so. One from
 * before the timeline is left as it is. */
int64_t timeline_place_wall(const struct timeline *timeline, int64_t wall, struct clock_tag *tag);

/* The piece in force at `raw`, moved to start there. */
struct clock_aim timeline_line(const struct timeline *timeline, int64_t raw);

