/*
 * A layout: the store's events sorted into lanes by one set of rules. It reads the store at its
 * own pace, so that new rules mean a new layout, built in short steps while the old one is shown.
 */
#pragma once

#include "client/dashboard/model/grouping.h"
#include "metrics/filter/filter.h"

/* Which events are shown. Both parts are borrowed, and either may be NULL. Loss always is. */
struct sieve {
    struct filter *filter;
    const struct table *hidden_names;
};

bool sieve_passes(const struct sieve *sieve, const struct store *store, record_ref ref);

struct layout {
    struct timebase timebase;
    struct sieve sieve;
    struct grouping grouping;
    record_ref next;   /* the first record that it has not read */
    struct table open; /* where it has put spans that were running */
};

/* `field` is as for grouping_init(). The sieve must last as long as layout_advance() is called. */
struct layout *layout_new(const struct store *store, const char *field, struct sieve sieve,
                          bool raw);
void layout_free(struct layout *layout);

/* Reads a few thousand more records, in about a millisecond. Returns whether any are left. */
bool layout_advance(struct layout *layout);
bool layout_is_behind(const struct layout *layout);
/* Must follow every store_evict(). */
void layout_purge(struct layout *layout);
size_t layout_bytes(const struct layout *layout);

/* Lanes are numbered from 0, parents before their children unless a parent was found late. */
static inline uint32_t layout_lane_count(const struct layout *layout)
{
    return table_limit(&layout->grouping.lanes);
}

static inline struct lane *layout_lane(const struct layout *layout, uint32_t number)
{
    return table_value(&layout->grouping.lanes, number);
}
