/*
 * A observer sees what a live feed fetches, as PCP gave it, in order to record it. It is called on
 * the host's thread with the host's context current, and never once feed_close() has returned.
 */
#pragma once

#include "client/feed/feed.h"

struct fetched {
    const struct feed_host *host;
    int domain;                /* the agent's */
    int64_t time;              /* pmcd's */
    const pmValueBlock *batch; /* or NULL */
    const pmValueSet *const *sets;
    size_t count;
    bool after_gap; /* the host or one of its agents was away */
};

struct feed_observer {
    void *context;
    bool packed; /* ask for weave.packed, and not for standard records */
    void (*record)(void *context, size_t host, const struct fetched *record);
};
