/* The latest values of one host's weave.clock.* metrics. One thread at a time. */
#pragma once

#include "client/sync/survey.h"

/* All zeros has none. */
struct readings {
    struct reading *all;
    size_t count;
    int64_t time; /* of the last fetch that had weave.clock.state, or 0 */
};

/* The sample's series must outlive the readings. */
void readings_add(struct readings *readings, const struct sample *sample);
void readings_free(struct readings *readings);

/* Fills in what the agent says of its host, if anything; the strings are the readings'. */
void readings_describe_host(const struct readings *readings, struct host_row *row);

/* Adds a `struct link_row` to `links` for each of the agent's peers. */
void readings_describe_links(const struct readings *readings, const char *host,
                             struct buffer *links);
