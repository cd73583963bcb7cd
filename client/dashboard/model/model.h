/*
 * All that the dashboard knows of its hosts, within a memory limit. It is given the feed's items,
 * and calls nothing of the feed itself. It borrows the feed's hosts and series.
 */
#pragma once

#include "client/dashboard/model/curve.h"
#include "client/dashboard/model/density.h"
#include "client/dashboard/model/health.h"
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
};

struct model_host {
    const struct feed_host *feed;
    struct health health;
    struct agent_metrics clock_links; /* the strings that say how its agent corrects the clock */
    ARRAY_OF(struct chart *) charts;
    struct chart *totals[SUM_COUNT];
    struct breakdown *breakdown; /* of its threads' states; NULL until there are any */
    int64_t sampled;             /* the time of its last sample */
    size_t sample_rounds;        /* how many times it has been sampled */
    int64_t latest;              /* the end of its last event or sample */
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
    struct density density;

    struct store *store;
    struct lane_layout *layout;      /* the one to show; never NULL */
    struct lane_layout *next_layout; /* being built, or NULL */
    uint64_t store_serial;           /* changes when records are renumbered */
    uint64_t layout_serial;          /* changes when `layout` is replaced */
    record_ref tidied;               /* the end of the store when the last layout was begun */

    struct time_range range;           /* all that there is to see */
    struct time_range window;          /* as the user limited it */
    struct time_range loaded;          /* where no event is left out for want of memory */
    bool is_full;                      /* of files: events after `loaded` are being left out */
    bool takes_events, takes_overview; /* the overview: counters, density and health */
    size_t state_count;                /* the spans that breakdowns hold, roughly */
    bool is_loading;
    double progress;
    int64_t now; /* live */
};

struct model *model_new(const struct feed_host *const *hosts, size_t count, size_t memory_limit);
void model_free(struct model *model);
size_t model_bytes(const struct model *model);

/* Takes events, samples, changes of state and lists of metrics. */
void model_take(struct model *model, const struct feed_item *item);

/* For reading files again, from `start` on. */
void model_forget_events(struct model *model, int64_t start);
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

/* Whether events of files are left out for want of memory. */
static inline bool model_is_partial(const struct model *model)
{
    return !model->is_live && (model->is_full || model->loaded.start != TIME_MIN);
}

/* Whether that is not so at this corrected time, or at the nearest that the files have. */
static inline bool model_has_loaded(const struct model *model, int64_t time)
{
    return model->is_live || range_is_empty(model->range) ||
           range_holds(model->loaded, clamp_i64(time, model->range.start, model->range.end));
}

/* The rest are on the layout's axis, raw or corrected. */

/* What to add to a time on the axis to get the corrected time of a host. */
int64_t model_shift(const struct model *model, size_t host, int64_t time);
struct time_range model_corrected(const struct model *model, size_t host, struct time_range range);
/* Where a host's running spans end. */
int64_t model_host_now(const struct model *model, size_t host);
struct time_range model_extent(const struct model *model);
/* For a tree or a profile of the spans that meet `range`. */
struct tree_scope model_scope(const struct model *model, struct time_range range);
/* With a running span ending at its host's present. */
struct time_range model_span_range(const struct model *model, record_ref ref);
/* NULL if the host has lost nothing. */
const struct lane *model_loss_lane(const struct model *model, size_t host);
