/* Counts events and their time by a label, such as the value of a field. */
#pragma once

#include "client/dashboard/model/model.h"

struct tally_entry {
    struct text label;
    uint64_t count, failures;
    double total; /* ns */
    int64_t most; /* the part of it that is from `example` */
    record_ref example;
};

/* All zeros is empty. Past some thousands of labels, the rest are one. */
struct tally {
    uint64_t count;
    bool has_folds;
    double total;
    ARRAY_OF(struct tally_entry *) ranked; /* from tally_rank() on; the most time first */
    struct table by_label;
};

/* Only the event's time within `range`, which is on the axis, counts. Of a fold, a share does. */
void tally_add(struct tally *tally, struct text label, const struct model *model,
               const struct timebase *timebase, record_ref ref, struct time_range range);
void tally_rank(struct tally *tally);
void tally_clear(struct tally *tally);

/* Its share of the time, or of the count if the events take no time. */
static inline double tally_share(const struct tally *tally, const struct tally_entry *entry)
{
    return tally->total > 0 ? entry->total / tally->total
                            : (double)entry->count / (double)tally->count;
}
