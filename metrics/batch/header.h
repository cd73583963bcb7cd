/* What a batch of either format says of itself and its stream. */
#pragma once

#include "metrics/event/event.h"

#include <pcp/pmapi.h>

enum batch_format {
    BATCH_RECORDS,
    BATCH_PACKED
};

/* A place in an agent's history, from which a client can resume: see request.h. */
struct position {
    uint64_t epoch; /* names the history; it outlives a restart of the agent */
    uint64_t index;
};

/* The reports of loss that a stream has sent. Each is one record, so the size of a gap in the
 * sequence does not alone tell how many events it stands for. */
struct loss_tally {
    uint64_t surplus;   /* their counts, less one for each */
    uint64_t uncounted; /* those without a count */
};

static inline void loss_tally_add(struct loss_tally *tally, const struct event_head *loss)
{
    tally->uncounted += loss->count == COUNT_UNKNOWN;
    tally->surplus += loss->count > 1 ? loss->count - 1 : 0;
}

struct batch_header {
    uint64_t stream;          /* names one subscription; its batches follow each other */
    uint64_t sequence;        /* records sent on the stream before, not counting running spans */
    struct loss_tally losses; /* among those records */
    struct position resume;   /* where the next batch starts */
    int64_t time;             /* for writing: stamps the leading record if no event follows */
    bool more;                /* the batch is full, and more is waiting */
};
