/* The rows that `pmweave sync` prints: one for each host's clock, and for each link between two. */
#pragma once

#include "metrics/clock/fit.h"

#include <math.h>

/* For any integer below. An unknown rate is NaN, and an unknown string is NULL or empty. */
#define NOT_KNOWN INT64_MIN

struct host_row {
    const char *name, *state, *detail;
    const char *method; /* an agent's, "pmcd", "messages", "none", or a tracer's own */
    const char *reference;
    int64_t time, offset, bound, epoch, hops, age;
    double rate;
    bool is_simulated, is_by_agent;
};

/* Offsets are the peer's clock less the host's. */
struct link_row {
    const char *host, *peer, *address, *method, *state, *detail;
    int64_t time; /* that the estimates are for */
    struct fit_estimate hull, regression;
    int64_t hull_points, round_trip, age, segments, steps;
    int64_t messages, outbound, inbound, ambiguous;
    int64_t inverted_raw, inverted_corrected;
};

struct sync_rows {
    const struct host_row *hosts;
    size_t host_count;
    const struct link_row *links;
    size_t link_count;
};

/* A link of which nothing is known yet. */
static inline struct link_row link_row_blank(void)
{
    const struct fit_estimate unknown = {NOT_KNOWN, NOT_KNOWN, NOT_KNOWN, NAN, NAN, NAN};

    return (struct link_row){
        .time = NOT_KNOWN,
        .hull = unknown,
        .regression = unknown,
        .hull_points = NOT_KNOWN,
        .round_trip = NOT_KNOWN,
        .age = NOT_KNOWN,
        .segments = NOT_KNOWN,
        .steps = NOT_KNOWN,
        .messages = NOT_KNOWN,
        .outbound = NOT_KNOWN,
        .inbound = NOT_KNOWN,
        .ambiguous = NOT_KNOWN,
        .inverted_raw = NOT_KNOWN,
        .inverted_corrected = NOT_KNOWN,
    };
}
