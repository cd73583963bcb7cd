/*
 * Puts traces on one axis by their messages: fits each pair of clocks, and leads each host to the
 * axis over the path with the narrowest bound. No I/O. Once made, any thread may use and release a
 * route.
 */
#pragma once

#include "client/feed/feed.h"
#include "client/sync/host_pairs.h"

struct route_host {
    const char *name;
    struct time_range range;
    bool is_corrected; /* already, by probes: it stays as it is, and its time is the axis */
};

struct route;

/* Fills in a route for each host, or NULL for one that is to stay as it is. If no host is
 * corrected, the axis is the wall clock of the first that has messages both ways. */
void routes_find(const struct route_host *hosts, size_t host_count, const struct host_pairs *pairs,
                 struct route **routes);

/* A feed_correction, and its `release`; the context is a route. */
int64_t route_correct(const void *context, int64_t wall, struct clock_tag *tag);
void route_release(void *context);
