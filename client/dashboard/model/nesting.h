/*
 * The rows of spans that may be folded. Their neighbours are not at hand, so they cannot be stacked
 * by time. But the records that stand for folds show which names lie inside which.
 */
#pragma once

#include "client/dashboard/model/lane.h"

/* All zeros knows nothing. */
struct nesting {
    ARRAY_OF(struct nested_name) names; /* by their numbers in the store */
    struct table placed;                /* which lanes have which names */
    size_t tries;
};

void nesting_clear(struct nesting *nesting);

static inline bool may_be_folded(const struct timebase *timebase, record_ref ref)
{
    const struct store_record *record = store_record(timebase->store, ref);

    return timebase->folds && !record->is_open && record->duration <= timebase->folds->stretch;
}

/* Both take a record that may be folded. All should be learnt from before any is placed. */
void nesting_learn(struct nesting *nesting, const struct lane *lane,
                   const struct timebase *timebase, record_ref ref);
/* The lane must have its longer spans. */
size_t nesting_depth(const struct nesting *nesting, const struct lane *lane,
                     const struct timebase *timebase, record_ref ref);
