/*
 * A layout: the store's events sorted into lanes by one set of rules. It reads the store at its
 * own pace, so that new rules mean a new layout, built in short steps while the old one is shown.
 */
#pragma once

#include "client/dashboard/model/grouping.h"
#include "client/dashboard/model/nesting.h"

struct lane_layout {
    struct timebase timebase;
    struct record_filter filter;
    struct grouping grouping;
    record_ref next;   /* the first record that it has not read */
    struct table open; /* where it has put spans that were running */
    /* Where there are folds, a second reading places the records that may be folded. */
    record_ref next_short;
    struct nesting nesting;
};

/* `field` is as for grouping_init(). The filter must last as long as layout_advance() is called. */
struct lane_layout *layout_new(struct timebase timebase, const char *field,
                               struct record_filter filter);
void layout_free(struct lane_layout *layout);

/* Reads a few thousand more records, in about a millisecond. Returns whether any are left. */
bool layout_advance(struct lane_layout *layout);
bool layout_is_behind(const struct lane_layout *layout);
/* Must follow every store_evict(). */
void layout_purge(struct lane_layout *layout);
size_t layout_bytes(const struct lane_layout *layout);

/* Lanes are numbered from 0, parents before their children unless a parent was found late. */
static inline uint32_t layout_lane_count(const struct lane_layout *layout)
{
    return table_limit(&layout->grouping.lanes);
}

static inline struct lane *layout_lane(const struct lane_layout *layout, uint32_t number)
{
    return table_value(&layout->grouping.lanes, number);
}
