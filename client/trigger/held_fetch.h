/* A copy of a fetch, with all that is needed to write it later, when its host may be gone. */
#pragma once

#include "client/feed/types/observer.h"
#include "client/record/describer.h"

/* The recorder's times are those of its CLOCK_MONOTONIC, so that they hold for every host. */
struct fetch_timing {
    int64_t offset; /* the recorder's time less the agent's */
    int64_t floor;  /* the host had given all up to then before this fetch; or TIME_MIN */
};

struct held_fetch {
    struct held_fetch *next;
    struct fetched fetched; /* which points to the rest; it has no host */
    struct batch_summary summary;
    struct set_facts *facts; /* of each set */
    struct fetch_timing timing;
    struct event_count dropped; /* of a batch that there was no room for */
    size_t counter_bytes;
};

/* What has been looked up on one host. All zeros knows nothing. */
struct facts_cache {
    struct table metrics;   /* from a pmID to its metric_facts, which held fetches point to */
    struct table instances; /* from a pmInDom and a number to a name */
    size_t lookups_left;    /* until those names are forgotten */
};

/* The host's context must be current, if there are any sets. */
struct held_fetch *held_fetch_new(const struct fetched *fetched, struct fetch_timing timing,
                                  struct facts_cache *cache);
void held_fetch_free(struct held_fetch *held);
/* Frees the batch and takes over `batch`, which may be NULL. */
void held_fetch_replace_batch(struct held_fetch *held, pmValueBlock *batch);
void facts_cache_free(struct facts_cache *cache);

static inline int64_t held_fetch_time(const struct held_fetch *held)
{
    return time_clamp(held->fetched.stamp.time) + held->timing.offset;
}

/* When an event ended. One that was stamped long before it arrived, as a line of a log may be,
 * counts from about its arrival. */
static inline int64_t event_moment(const struct event_head *head, struct fetch_timing timing)
{
    int64_t end = time_clamp(wrapping_add(head->time, head->duration));

    return max_i64(end + timing.offset, timing.floor + 1);
}
