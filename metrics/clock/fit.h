/*
 * Fits a remote clock to a local one from messages between them, by two methods.
 *
 * No message arrives before it was sent. So each outbound one is a ceiling on the offset (remote
 * less local), and each inbound one a floor. The convex hulls of the two kinds hold all that
 * matters, and give ranges that are certain if both clocks keep a steady rate. Linear regression
 * is kept for comparison. One thread at a time.
 */
#pragma once

#include "metrics/clock/line.h"

struct fit_point {
    int64_t local, offset;
};

struct fit_moments {
    double count, mean_x, mean_y, xx, xy, yy;
};

/* Floors are kept with the sign of their offset turned, so that both kinds make a lower hull. */
struct fit_side {
    struct fit_point *hull; /* in order of local time */
    size_t count, capacity;
    struct fit_point anchor; /* of the moments */
    struct fit_moments moments;
};

/* All zeros is empty. */
struct clock_fit {
    struct fit_side ceilings, floors;
};

/* What the hulls allow. */
struct fit_solution {
    double rate_low, rate_high; /* of the lines that pass between them */
    double rate;                /* of the middle line, which keeps furthest from both */
    int64_t gap;                /* between them at that rate: about the shortest round trip */
};

/* The remote clock less the local one at some local time, and how fast that grows. */
struct fit_estimate {
    int64_t offset, offset_low, offset_high;
    double rate, rate_low, rate_high;
};

/* In any order, though in order of time is fastest. A message is ignored unless both its times
 * are valid. */
void clock_fit_add_outbound(struct clock_fit *fit, int64_t local_sent, int64_t remote_received);
void clock_fit_add_inbound(struct clock_fit *fit, int64_t remote_sent, int64_t local_received);

/* Empties it, and keeps its memory. */
void clock_fit_clear(struct clock_fit *fit);
void clock_fit_free(struct clock_fit *fit);

size_t clock_fit_hull_points(const struct clock_fit *fit);

/* Looks at rates up to `rate_limit` in size. False if a direction has no message, or if no line
 * passes between the hulls; then `gap` is negative, and `rate` is that of the least bad line. */
bool clock_fit_solve(const struct clock_fit *fit, double rate_limit, struct fit_solution *solution);

/* The middle line at `local`, and the range of all the lines that pass between the hulls. Both
 * directions must have a message, here and below. */
struct fit_estimate clock_fit_hull(const struct clock_fit *fit, const struct fit_solution *solution,
                                   int64_t local);

/* The same for clocks whose rate strays up to `wander` outside the solution's range: each message's
 * constraint is carried to `local` at the worst such rate. */
struct fit_estimate clock_fit_wandering(const struct clock_fit *fit,
                                        const struct fit_solution *solution, int64_t local,
                                        double wander);

/* Midway between the least-squares lines of the two directions, with ranges of two standard
 * errors. Those are no bounds. False unless each direction has three messages at different times.
 */
bool clock_fit_regression(const struct clock_fit *fit, int64_t local,
                          struct fit_estimate *estimate);

/* From the local clock to the remote one, with a bound that covers the ranges. */
struct clock_line fit_estimate_line(const struct fit_estimate *estimate, int64_t local);
