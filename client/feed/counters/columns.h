/* The metrics that the read request asks for, looked up in the current context. For one host's
 * thread. */
#pragma once

#include "client/feed/counters/units.h"
#include "client/feed/hub/output.h"

/* One metric, as one request wants it. */
struct sampled_metric {
    pmDesc desc;
    struct plain_units plain;
    const char *request; /* in the read request */
    char *metric;
    bool starts_at_zero; /* an instance appears with its first hit */

    /* A derived metric's counters have columns too, which give no samples but notice resets. */
    bool is_operand;
    ARRAY_OF(pmID) operands;
    bool has_difference, has_aggregate; /* see expression.h */

    /* The sampler's. */
    struct table instances;
    unsigned stretch; /* when the metric was last fetched */
    int64_t fetched;
    bool was_reset; /* of an operand: some instance was, at that fetch */
};

/* All zeros has none. */
struct sampled_metrics {
    ARRAY_OF(struct sampled_metric) all; /* in order of PMID, so derived ones are last */
    ARRAY_OF(pmID) pmids;                /* each once */
};

/* Fills empty `columns`. A request that the host cannot meet gets a notice of the kind `lack`. */
void columns_find(struct sampled_metrics *columns, struct host_output *output,
                  enum notice_kind lack);
void columns_clear(struct sampled_metrics *columns);
