/* Events in memory: those of live hosts, of whole files, or of one window of files. */
#pragma once

#include "client/dashboard/model/row.h"
#include "client/feed/feed.h"
#include "client/trace/search.h"
#include "metrics/pairing/breakdown.h"

/* What was read. */
struct coverage {
    struct time_range range; /* corrected; of what lies outside it, little or nothing is held */
    int64_t resolution;      /* as for feed_read_summary(), or 0 if nothing is folded */
    uint64_t rules;          /* a hash of what filtered the folds and kept them apart, or 0 */
};

#define EVERY_EVENT ((struct coverage){.range = ALL_TIME})

struct holding {
    struct coverage coverage;
    struct store *store;
    struct record_folds folds;
    ARRAY_OF(struct breakdown *) breakdowns; /* of threads' states, by host; some are NULL */
    size_t state_count;                      /* the spans that those hold, roughly */
};

struct holding *holding_new(struct coverage coverage);
void holding_free(struct holding *holding);
size_t holding_bytes(const struct holding *holding);

static inline struct timebase holding_timebase(const struct holding *holding, bool raw)
{
    return (struct timebase){holding->store, raw, holding->folds.stretch ? &holding->folds : NULL};
}

record_ref holding_add(struct holding *holding, size_t host, const struct event *event);
void holding_add_fold(struct holding *holding, size_t host, const struct fold *fold);
/* The record of an event of another store. One that is not held is added. */
record_ref holding_adopt(struct holding *holding, const struct store *other, record_ref ref);

/* Whether the record is of that event. */
bool record_is_of(const struct store *store, record_ref ref, size_t host,
                  const struct event *event);
