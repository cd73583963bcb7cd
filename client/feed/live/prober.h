/* Probes a live host's clock by fetching it, where the axis needs that. For the host's thread. */
#pragma once

#include "client/feed/hub/output.h"

/* All zeros has not probed yet. */
struct prober {
    int64_t due, period;
    uint16_t agent_epoch;
    struct clock_link anchor_link;
};

/* What a probe fetches: weave.clock.now, or any metric of a host without the agent. */
struct probe_target {
    pmID pmid;
    bool is_agents_clock;
    const struct agent_clock *clock;
};

/*
 * Call it after each fetch, with the host's context current. Returns 1 if it made a burst that has
 * gone to the output, 0 if there is none to keep, or an error of the connection.
 */
int prober_run(struct prober *prober, struct host_output *output, const struct probe_target *target,
               struct probe_burst *burst);

void prober_free(struct prober *prober);
