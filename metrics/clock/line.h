/*
 * One clock as a straight line on another, with an error bound. Times are integers, measured from
 * an anchor on the line, since a double cannot hold nanoseconds since 1970.
 */
#pragma once

#include "metrics/event/event.h"

/* Clocks read from 0 to this, in the year 2079. It keeps all the arithmetic within 64 bits. */
#define CLOCK_TIME_MAX (INT64_C(3) << 60)
#define PPM 1e-6

/* Rates are in ns for each ns of the first clock, and less than 1 in size. */
struct clock_line {
    int64_t from, to;  /* when the first clock reads `from`, the second reads `to` */
    double rate;       /* how much faster the second runs */
    int64_t bound;     /* the second clock's true reading is no further from `to` than this */
    double bound_rate; /* how fast the bound grows on either side of the anchor */
};

static inline bool clock_time_is_valid(int64_t time)
{
    return time >= 0 && time <= CLOCK_TIME_MAX;
}

static inline int64_t clock_scale(int64_t elapsed, double rate)
{
    return (int64_t)((double)elapsed * rate);
}

/* The second clock's reading when the first reads `from`. */
static inline int64_t clock_line_at(const struct clock_line *line, int64_t from)
{
    int64_t elapsed = wrapping_sub(from, line->from);

    return wrapping_add(line->to, wrapping_add(elapsed, clock_scale(elapsed, line->rate)));
}

/* The same line, anchored at `from`, with the bound that it has there. */
struct clock_line clock_line_move(struct clock_line line, int64_t from);

/* From the second clock to the first. */
struct clock_line clock_line_invert(struct clock_line line);

/* One hop and then the next, anchored as `first` is. The bounds add up. */
struct clock_line clock_line_compose(struct clock_line first, struct clock_line second);

/* Rounds up by at most a sixteenth, so that neighbouring events get equal bounds. */
int64_t clock_bound_round(int64_t bound);

/* For a line from a host's wall clock to corrected time: corrects `wall`, and fills in the offset,
 * rate and bound of `tag`, so that clock_tag_raw_time() gives exactly `wall` again. */
int64_t clock_line_correct(const struct clock_line *line, int64_t wall, struct clock_tag *tag);

/* One message, as each clock stamped it. Both times must be valid. */
struct clock_message {
    int64_t local, remote;
    bool is_outbound;
};
