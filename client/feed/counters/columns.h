/* The metrics that the orders ask for, looked up in the current context. For one host's thread. */
#pragma once

#include "client/feed/counters/units.h"
#include "client/feed/hub/outlet.h"

/* One metric, as one request wants it. */
struct column {
    pmDesc desc;
    struct plain_units plain;
    const char *request; /* in the orders */
    char *metric;
    bool starts_at_zero; /* an instance appears with its first hit */

    /* The sampler's. */
    struct table instances;
    unsigned stretch; /* when the metric was last fetched */
    int64_t fetched;
};

/* All zeros has none. */
struct columns {
    ARRAY_OF(struct column) all; /* in order of PMID */
    ARRAY_OF(pmID) pmids;        /* each once */
};

/* Fills empty `columns`. A request that the host cannot meet gets a notice of the kind `lack`. */
void columns_find(struct columns *columns, struct outlet *outlet, enum notice_kind lack);
void columns_clear(struct columns *columns);

bool pmid_is_derived(pmID pmid);
