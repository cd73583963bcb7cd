/* The agent's clock as fetches report it, which places counters on the same axis as events. */
#pragma once

#include "client/feed/types/item.h"

enum {
    AGENT_CLOCK_METRICS = 8
};

/* All zeros is a host without an agent: pmcd's times stand. */
struct agent_clock {
    int64_t lead; /* weave.clock.now less pmcd's time */
    struct clock_tag tag;
    uint64_t reference; /* weave.clock.reference_id */

    uint32_t is_known, knows_gap; /* not bool, since an index stores them */
    struct time_range gap;        /* weave.clock.gap; all zeros for none */
};

void agent_clock_metrics(int domain, pmID pmids[AGENT_CLOCK_METRICS]);

/* Takes what the values say, and returns the agent's time for pmcd's `time`. */
struct stamp agent_clock_read(struct agent_clock *clock, int domain, int64_t time,
                              pmValueSet *const *sets, size_t count);
