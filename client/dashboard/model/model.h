/*
 * All that the dashboard knows of its hosts, within a memory limit. It is given the feed's items,
 * and calls nothing of the feed itself. It borrows the feed's hosts and series.
 */
#pragma once

#include "client/dashboard/model/curve.h"
#include "client/dashboard/model/density.h"
#include "client/dashboard/model/health.h"
#include "client/dashboard/model/holding.h"
#include "client/dashboard/model/layout.h"
#include "client/dashboard/model/sums.h"
#include "client/feed/feed.h"
#include "client/sync/agent_metrics.h"
#include "client/trace/tree.h"

struct chart {
    struct series series; /* for a sum, `request` is its name and `metric` its title */
    struct chart *total;  /* the sum that it is a part of, or NULL */
    char *path;           /* names it within its host, as a lane's path does */
    struct curve curve;
    struct curve incoming; /* of the window that is being read: an overview may skip samples */
};

struct model_host {
    const struct feed_host *feed;
    struct health health;
    struct agent_metrics clock_links; /* the strings that say how its agent corrects the clock */
    ARRAY_OF(struct chart *) charts;
    struct chart *totals[SUM_COUNT];
    int64_t sampled;      /* the time of its last sample */
    size_t sample_rounds; /* how many times it has been sampled */
    int64_t latest;       /* the end of its last event or sample */
};

struct known_metric {
    char *name, *summary, *units;
    bool has_instances;
};

struct model {
    bool is_live;
    size_t memory_limit;
    struct model_host *hosts;
    size_t host_count;
    ARRAY_OF(struct chart *) charts;
    ARRAY_OF(struct chart *) by_series; /* some are NULL */
    ARRAY_OF(struct known_metric) metrics;
    struct density density;  /* of the events' ends */
    struct density failures; /* of the starts of failures and losses */

    /* Files that are not held whole are read a window at a time, while the last one is shown. */
    struct holding *shown;
    struct store *store;             /* that of `shown` */
    struct holding *incoming;        /* or NULL */
    struct holding *outgoing;        /* shown when the view last looked, if that is no more */
    struct lane_layout *layout;      /* the one to show; never NULL */
    struct lane_layout *next_layout; /* being built, or NULL; of `incoming` once that is read */
    uint64_t layout_serial;          /* changes when `layout` is replaced */
    uint64_t source_serial;          /* changes when the files give other events than before */
    record_ref tidied;               /* the end of the store when the last layout was begun */

    struct time_range range;  /* all that there is to see */
    struct time_range window; /* as the user limited it */
    int64_t evicted;          /* live: events that ended before this are gone */
    struct holding *intake;   /* where the feed's events go, or NULL */
    size_t intake_limit;      /* files: past so many bytes it takes no more, and `is_overfull` */
    bool is_overfull;
    bool takes_overview; /* counters, density and health */
    bool is_loading;     /* the screen lacks something that is being read */
    double progress;
    int64_t now; /* live */
};

struct model *model_new(const struct feed_host *const *hosts, size_t count, size_t memory_limit);
void model_free(struct model *model);
size_t model_bytes(const struct model *model);

/* If they take more than their quarter of the limit. */
void model_thin_curves(struct model *model);
/* What is left of the limit beside the counters. */
size_t model_room(const struct model *model);

/* Takes events, folds, samples, changes of state and lists of metrics. */
void model_take(struct model *model, const struct feed_item *item);

/* Events go to a new holding from now on. It is shown at once, in place of all that was held. */
void model_start_afresh(struct model *model, struct coverage coverage);
/* The same, but it is shown only after model_end_window(), once it is laid out. */
void model_begin_window(struct model *model, struct coverage coverage);
void model_end_window(struct model *model);
void model_cancel_window(struct model *model);
void model_drop_outgoing(struct model *model);
/* The record of an event of another store, which is added and laid out if it is not held. */
record_ref model_adopt(struct model *model, const struct store *other, record_ref ref);

void model_forget_overview(struct model *model);
void model_forget_metrics(struct model *model);

/* Live: forgets the running spans that the new filter refuses, since their ends will not come. */
void model_note_server_filter(struct model *model, const char *text);

/* Begins a layout by new rules: see layout_new(). */
void model_lay_out(struct model *model, const char *field, struct record_filter filter, bool raw);
/* Begins a layout by the same rules, if later events have shown that it would be better. */
void model_tidy(struct model *model);
/* One short step of laying out. `is_settled`: no parents of the last events are about to come.
 * Returns whether there was anything to do. */
bool model_advance(struct model *model, bool is_settled);

static inline bool model_is_raw(const struct model *model)
{
    return model->layout->timebase.raw;
}

/* Whether every event is held as it is; of live hosts, every one that there is room for. */
static inline bool model_is_whole(const struct model *model)
{
    const struct coverage *held = &model->shown->coverage;

    return !held->resolution && range_covers(held->range, ALL_TIME);
}

static inline bool model_is_folded(const struct model *model)
{
    return model->shown->coverage.resolution > 0;
}

/* The rest are on the layout's axis, raw or corrected. */

/* What to add to a time on the axis to get the corrected time of a host. */
int64_t model_shift(const struct model *model, size_t host, int64_t time);
struct time_range model_corrected(const struct model *model, size_t host, struct time_range range);
/* For all hosts together. An end that reaches that of the data is left open. */
struct time_range model_corrected_for_all(const struct model *model, struct time_range range);
/* Whether any of the range has been read; elsewhere only a stray event is held. */
bool model_covers(const struct model *model, struct time_range range);
/* Whether every event that meets the range is held as it is. */
bool model_holds(const struct model *model, struct time_range range);
/* Where a host's running spans end. */
int64_t model_host_now(const struct model *model, size_t host);
struct time_range model_extent(const struct model *model);
/* For a tree or a profile of the spans that meet `range`. */
struct tree_scope model_scope(const struct model *model, struct time_range range);
/* With a running span ending at its host's present. */
struct time_range model_span_range(const struct model *model, record_ref ref);
/* The same for a record of any store. */
struct time_range model_range_in(const struct model *model, const struct timebase *timebase,
                                 record_ref ref);
/* NULL if the host has lost nothing. */
const struct lane *model_loss_lane(const struct model *model, size_t host);
