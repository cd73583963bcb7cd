/*
 * Puts one host's times on the axis, from probes through pmcd. The mapping is made of straight
 * pieces; a probe changes only what lies after it, so a time is always placed at the same spot,
 * and within an epoch the mapping is continuous and never falls. One thread at a time.
 */
#pragma once

#include "client/feed/types/item.h"
#include "metrics/util/array.h"
#include "metrics/clock/link.h"

/* Of a burst, the two exchanges that narrow the offset most: one from each side. */
enum {
    PROBES_KEPT = 2
};

struct probe_burst {
    struct feed_probe probes[PROBES_KEPT]; /* in order of time */
    uint16_t agent_epoch;                  /* of the times that `remote` is among */
};

/* All zeros corrects nothing. */
struct correction {
    size_t pieces_max; /* older ones are dropped; 0 keeps all */
    int64_t probed;    /* the time of the last probe, on the axis */

    struct clock_link link;
    ARRAY_OF(struct correction_piece) pieces;
    size_t last_used;
    bool is_in_use;
    uint16_t epoch;
};

void correction_add(struct correction *correction, const struct probe_burst *burst);

/* `*time` and `tag` come as the agent gave them. False if the probes say nothing about it. */
bool correction_apply(struct correction *correction, int64_t *time, struct clock_tag *tag);

/* Forgets all but `pieces_max`. */
void correction_clear(struct correction *correction);

/* Adds a burst to `link`, and gives the line from the prober's clock to the host's. */
bool probe_burst_fit(const struct probe_burst *burst, struct clock_link *link,
                     struct clock_line *line, bool *stepped);
