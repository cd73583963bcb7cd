/*
 * An observer sees what a live feed fetches, as PCP gave it, in order to record it. The feed's
 * consumer then gets no samples, and of the events only the reports of loss.
 *
 * Its functions are called on the host's thread with the host's context current, and never once
 * feed_close() has returned.
 */
#pragma once

#include "client/feed/types/item.h"
#include "metrics/batch/batch.h"
#include "metrics/util/array.h"

/* Running spans do not count. */
struct event_count {
    uint64_t events, lost;
    uint64_t uncounted; /* reports of loss without a count */
};

static inline void event_count_add(struct event_count *count, const struct event_head *head)
{
    count->events += head->type != EVENT_LOSS;
    count->lost += head->type == EVENT_LOSS && head->count > 0 ? head->count : 0;
    count->uncounted += head->type == EVENT_LOSS && head->count == COUNT_UNKNOWN;
}

static inline void event_count_sum(struct event_count *total, struct event_count count)
{
    total->events += count.events;
    total->lost += count.lost;
    total->uncounted += count.uncounted;
}

/* Whether it is the span of a program or a script, directly below `parent`. */
static inline bool is_program_below(const struct event_head *head, uint64_t parent)
{
    return head->type == EVENT_SPAN && head->parent == parent &&
           (head->source == SOURCE_PROCESS || head->source == SOURCE_SHELL);
}

struct batch_summary {
    struct batch_header header; /* of the latest batch that had one */
    size_t records;             /* in the last batch, running spans included */
    size_t text_bytes;          /* of their names and fields, in a packed batch */
    struct event_count count;
    bool has_root;        /* a program below the observer's `root_parent` */
    int64_t earliest_end; /* of its finished records, on the agent's clock; or TIME_MAX */
};

struct fetched {
    const struct feed_host *host;
    int domain;   /* the agent's */
    int64_t time; /* pmcd's */
    struct stamp stamp;
    const pmValueSet *const *sets; /* the agent's clock and any samples, or a burst of probes */
    size_t count;
    bool has_samples; /* or probes */
    bool after_gap;   /* the host or one of its agents was away */
    bool is_last;     /* the feed is finishing, and this host has given all */

    const pmValueBlock *batch; /* of weave.packed; or NULL, and then the rest does not count */
    const struct batch_summary *summary;
    int64_t produced, memory; /* weave.agent.events and weave.agent.memory.limit */
    int64_t drained;          /* weave.agent.drained */
};

typedef ARRAY_OF(pmID) pmid_list;

struct sample_occasion {
    int64_t age; /* of the feed */
    bool is_new_connection, is_last;
};

struct feed_observer {
    void *context;
    /* The host is the consumer's own, who restarts it when it is lost. So the feed waits for it
     * when finishing, and has its sources deliver what they hold back. */
    bool owns_host;
    /* Adds the metrics of a sample that is due, and returns the time until the next. */
    int64_t (*choose)(void *context, size_t host, struct sample_occasion occasion,
                      pmid_list *pmids);
    void (*take)(void *context, size_t host, const struct fetched *fetched);
    uint64_t root_parent;
};
