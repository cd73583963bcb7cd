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

/* Where corrected time should be. */
struct clock_aim {
    struct clock_line line; /* from the raw clock */
    int64_t offset;         /* corrected time less the host's wall clock, at the line's anchor */
    double offset_rate;     /* how fast that grows, for each ns of the raw clock */
    uint32_t quality;       /* enum clock_quality */
    uint32_t is_wall; /* it is the wall clock itself, so tags say that nothing was corrected */
};

struct timeline_piece {
    struct clock_aim aim;   /* holds from its anchor until the next piece */
    int64_t uncertain_from; /* raw; INT64_MAX unless a step came to light afterwards */
    uint64_t epoch;
    uint64_t wall_rising_since; /* the first piece since the wall clock was last set back */
};

/* All zeros is empty; it must be restarted before anything is placed. */
struct timeline {
    uint64_t first, end; /* the pieces in use, counted from the first ever */
    struct timeline_piece pieces[TIMELINE_PIECES];
};

/* The stamps in [from, until) have one tag, and are placed by one line. */
struct timeline_window {
    int64_t from, until;
    struct clock_line line;
    struct clock_tag tag;
};

/* The readings of the wall clock from `first` to `last` lead to raw stamps by one line. */
struct timeline_wall_window {
    int64_t first, last;
    bool is_corrected;
    struct clock_line to_raw;
    struct timeline_window stamps; /* around one of them; its tag is theirs */
};

/* For one that was read from a file. An empty one is not valid. */
bool timeline_is_valid(const struct timeline *timeline);

/* Forgets every piece, for a raw clock that has started again, and begins the next epoch. */
void timeline_restart(struct timeline *timeline, const struct clock_aim *aim);

/* Begins a new epoch at the aim's anchor. */
void timeline_jump(struct timeline *timeline, const struct clock_aim *aim);

/* Withdraws the bounds from the raw time `since` up to the next jump or slew. Times stay. */
void timeline_doubt(struct timeline *timeline, int64_t since);

/* Closes on `aim` over `period`, or longer if that needs a rate above `slew_max`, and then keeps
 * to it. What is not yet corrected counts in the bound. */
void timeline_slew(struct timeline *timeline, const struct clock_aim *aim, int64_t period,
                   double slew_max);

/* A stamp that is further from zero than CLOCK_TIME_MAX counts as that far. */
static inline int64_t timeline_limit(int64_t raw)
{
    return max_i64(-CLOCK_TIME_MAX, min_i64(raw, CLOCK_TIME_MAX));
}

struct timeline_window timeline_window(const struct timeline *timeline, int64_t raw);

int64_t timeline_place(const struct timeline *timeline, int64_t raw, struct clock_tag *tag);

/* Places a reading of the host's wall clock, by the last time that the clock read so. One from
 * before the timeline is left as it is. Fills in the window around it. */
int64_t timeline_place_wall(const struct timeline *timeline, int64_t wall,
                            struct timeline_wall_window *window);
/* The same, and faster; false if the reading is outside the window. */
bool timeline_place_wall_within(const struct timeline_wall_window *window, int64_t wall,
                                int64_t *time);

/* The piece in force at `raw`, anchored there. */
struct clock_aim timeline_aim(const struct timeline *timeline, int64_t raw);
/* What the timeline keeps to once it has finished slewing. */
const struct clock_aim *timeline_last_aim(const struct timeline *timeline);
