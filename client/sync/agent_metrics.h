/* The latest values of one host's weave.clock.* metrics. One thread at a time. */
#pragma once

#include "client/feed/feed.h"
#include "client/sync/rows.h"

/* All zeros has none. */
struct agent_metrics {
    struct agent_metric *all;
    size_t count;
    int64_t time; /* of the last fetch that had weave.clock.state, or 0 */
};

/* The sample's series must outlive the metrics. */
void agent_metrics_add(struct agent_metrics *metrics, const struct sample *sample);
void agent_metrics_free(struct agent_metrics *metrics);

/* Fills in what the agent says of its host, if anything; the strings are the metrics'. */
void agent_metrics_describe_host(const struct agent_metrics *metrics, struct host_row *row);

/* Adds a `struct link_row` to `links` for each of the agent's peers. */
void agent_metrics_describe_links(const struct agent_metrics *metrics, const char *host,
                                  struct buffer *links);

/* That of the link which the agent follows, or else "agent". */
const char *agent_metrics_method(const struct agent_metrics *metrics);
