/*
 * A track: a remote clock over a whole trace, fitted after the fact from all the messages at once.
 *
 * Where no one line fits, overlapping segments are joined into a continuous curve on which no
 * message arrives before it was sent. Where not even that can be done a clock was stepped: a new
 * epoch begins, and the time around it has no bound. Once made, any thread may read a track.
 */
#pragma once

#include "metrics/clock/fit.h"

/* Short traces allow rates that no clock has; beyond this they are not looked at. */
#define TRACK_RATE_LIMIT (10000 * PPM)

struct track_point {
    struct clock_line line; /* from the local clock to the remote one; it holds only nearby */
    bool is_bounded;        /* line.bound allows for CLOCK_WANDER; else it is 0 */
    uint16_t epoch;
};

struct track_summary {
    size_t outbound, inbound; /* messages */
    size_t segments, steps;
    int64_t first, last; /* local times of messages */

    /* Of the longest segment with messages both ways, or else of the first. */
    int64_t middle; /* the local time that the estimates are for */
    bool has_hull, has_regression;
    struct fit_estimate hull, regression; /* with one-way traffic, hull has just that one limit */
    size_t hull_points;
    int64_t round_trip;
};

struct clock_track;

/* Sorts `messages`, of which there is at least one, and does not keep them. With messages one way
 * only, the track is the least shift that puts them in order, and has no bound. */
struct clock_track *clock_track_new(struct clock_message *messages, size_t count);
void clock_track_free(struct clock_track *track);

struct track_point clock_track_at(const struct clock_track *track, int64_t local);
const struct track_summary *clock_track_summary(const struct clock_track *track);

void clock_fit_add_message(struct clock_fit *fit, const struct clock_message *message);
