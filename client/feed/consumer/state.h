/* The consumer's side of a feed, shared by open.c, which makes it, and feed.c, which reads it. */
#pragma once

#include "client/feed/hub/hub.h"

#include <stdatomic.h>

struct host_view {
    struct feed_host status;
    const struct replay *replay; /* NULL unless it has archives */
    enum host_state announced;   /* by the last FEED_STATE */
    bool has_ended;
    bool knows_now;
    int64_t now_offset;
};

struct feed {
    struct hub *hub;
    struct read_request request; /* the latest, whether given to the hub yet or not */
    bool live;
    struct host_view *hosts;
    size_t host_count;
    struct time_range range;

    struct item_chunk *chunk; /* the one being delivered */
    size_t delivered;         /* bytes of it */
    struct sorter *sorter;
    atomic_bool is_interrupted;
};

/* Drops what is not yet delivered, and has the hosts' threads start on feed->request. */
void feed_restart(struct feed *feed);
/* Sets feed->range from the hosts'. */
void feed_measure_range(struct feed *feed);
