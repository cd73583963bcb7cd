/*
 * A burst of probes as the values of weave.probe.*: metrics that no agent has, which keep the
 * probes inside an archive, where PCP's tools carry them through cutting and merging.
 */
#pragma once

#include "client/feed/clock/correction.h"

enum {
    PROBE_METRICS = 1 + 3 * PROBES_KEPT
};

/* Points into itself. */
struct probe_record {
    const pmValueSet *sets[PROBE_METRICS];
    pmValueSet values[PROBE_METRICS];
    uint32_t blocks[PROBE_METRICS][3];
};

void probe_record_make(struct probe_record *record, int domain, const struct probe_burst *burst);
/* False if the values hold no burst. */
bool probe_record_read(int domain, pmValueSet *const *sets, size_t count,
                       struct probe_burst *burst);

/* False unless `pmid` is one of these metrics. */
bool probe_metric_describe(pmID pmid, int domain, pmDesc *desc, const char **name,
                           const char **summary);
