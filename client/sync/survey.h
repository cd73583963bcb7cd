/*
 * What `pmweave sync` shows: the clock of each host of a feed, and each link between two clocks,
 * whether agents probe it, pmweave probes it through pmcd, or events carry messages over it.
 * For the feed's consumer thread.
 */
#pragma once

#include "client/feed/feed.h"
#include "metrics/clock/fit.h"

/* For any integer below. An unknown rate is NaN, and an unknown string is NULL or empty. */
#define NOT_KNOWN INT64_MIN

struct host_row {
    const char *name, *state, *detail;
    const char *method; /* "agent", "pmcd", "messages" or "none" */
    const char *reference;
    int64_t time, offset, bound, epoch, hops, age;
    double rate;
    bool is_simulated;
};

/* Offsets are the peer's clock less the host's. */
struct link_row {
    const char *host, *peer, *address, *method, *state;
    int64_t time; /* that the estimates are for */
    struct fit_estimate hull, regression;
    int64_t hull_points, round_trip, age, segments, steps;
    int64_t messages, outbound, inbound, ambiguous;
    int64_t inverted_raw, inverted_corrected;
};

struct survey_result {
    const struct host_row *hosts;
    size_t host_count;
    const struct link_row *links;
    size_t link_count;
};

struct survey;

/* The feed must give the metrics weave.clock, probes, and any events; it outlives the survey. */
struct survey *survey_new(const struct feed *feed);
void survey_free(struct survey *survey);

void survey_add(struct survey *survey, const struct feed_item *item);

/* Call it once, after the last item. The result lasts until survey_free(). */
struct survey_result survey_finish(struct survey *survey);

/* A link of which nothing is known yet. */
struct link_row link_row_blank(void);
