/*
 * A link: a remote clock followed through probes, for as long as they last. It fits a window of
 * the latest exchanges, starts a new segment when no one line fits them, and notices steps.
 * Without probes it holds over: the bound grows with the distance from the last.
 * One thread at a time.
 */
#pragma once

#include "metrics/clock/fit.h"

/* What every bound assumes: a rate strays no further than this from what the window allows... */
#define CLOCK_WANDER (5 * PPM)
/* ...and two clocks' rates differ by no more than this. */
#define CLOCK_RATE_LIMIT (2000 * PPM)

/* A request and its reply. If the remote side took one stamp, it is both of its times. */
struct clock_exchange {
    int64_t sent, remote_received, remote_sent, received;
};

/* All zeros is a link with no exchange yet. Callers may read the first group of members. */
struct clock_link {
    bool is_fitted;     /* the functions that give an estimate may be called */
    int64_t last;       /* the local time of the latest exchange */
    int64_t round_trip; /* the shortest in the window */
    uint64_t segments;  /* how often part of the window had to go before a line fitted */
    uint64_t steps;
    struct clock_fit fit;

    struct fit_solution solution;
    struct clock_exchange *window;
    size_t count;
    bool has_stepped;
};

/* Add a burst, oldest first, and then update. False if the exchange is impossible, and ignored. */
bool clock_link_add(struct clock_link *link, const struct clock_exchange *exchange);

/* Fits the window again. Returns whether a clock was stepped since the last update: then all from
 * before is forgotten, and bounds that were given since the last update may be wrong. */
bool clock_link_update(struct clock_link *link);

/* At any local time, before, in or after the window. The ranges allow for CLOCK_WANDER. */
struct fit_estimate clock_link_estimate(const struct clock_link *link, int64_t local);
/* The same, as a line from the local clock to the remote one. */
struct clock_line clock_link_line(const struct clock_link *link, int64_t local);

/* Leaves it all zeros. */
void clock_link_free(struct clock_link *link);
