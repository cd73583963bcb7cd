/* Where an archive's records have batches. A slot stands for a metric and an instance. */
#pragma once

#include "client/feed/events/marks.h"
#include "metrics/catalog/catalog.h"

static inline bool holds_batches(const pmValueSet *values, int domain)
{
    return values->pmid == catalog_pmid(METRIC_EVENTS, domain) ||
           values->pmid == catalog_pmid(METRIC_FILTERED, domain) ||
           values->pmid == catalog_pmid(METRIC_PACKED, domain);
}

/* A recorder's one stream goes back and forth between weave.events and weave.packed. */
static inline uint64_t slot_of(const struct archive_record *record, const pmValueSet *values,
                               const pmValue *value)
{
    int domain = (int)pmID_domain(values->pmid);

    if (record_has_mark(record, MARK_OPEN, domain))
        return (uint64_t)catalog_pmid(METRIC_EVENTS, domain) << 32 | PM_IN_NULL;
    return (uint64_t)values->pmid << 32 | (uint32_t)value->inst;
}
