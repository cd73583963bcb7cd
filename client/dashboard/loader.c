#include "client/dashboard/loader.h"

#include <math.h>

enum {
    QUICK_EVENTS = 400000, /* which are read and laid out in about a fifth of a second */
    EVENT_BYTES = 128,     /* a guess, with their fields */
    COARSER = 4,           /* the next try, after folds did not fit */
};

/* A third each is for the window that is shown, for the next one, and for analyses. */
static size_t window_bytes(const struct model *model)
{
    return model_room(model) / 3;
}

static size_t whole_bytes(const struct model *model)
{
    return model->memory_limit / 4 * 3;
}

void loader_start(struct loader *loader, struct feed *feed, size_t memory_limit, bool is_filtered)
{
    size_t count = feed_host_count(feed);
    const struct feed_host **hosts = must_calloc(count, sizeof *hosts);
    struct time_range range = feed_range(feed), window = feed_window(feed);

    for (size_t i = 0; i < count; i++)
        hosts[i] = feed_host(feed, i);

    struct model *model = model_new(hosts, count, memory_limit);
    free(hosts);
    *loader = (struct loader){.feed = feed,
                              .model = model,
                              .reading = READING_OVERVIEW,
                              .is_untouched = true,
                              .is_filtered = is_filtered,
                              .asked = ALL_TIME,
                              .estimated = NO_RANGE,
                              .crowded.range = NO_RANGE};
    if (model->is_live) {
        model->now = min_i64(feed_now(feed), window.end);
        model->range = (struct time_range){model->now, model->now};
        return;
    }
    model->window = window;
    model->is_loading = true;
    model->intake_limit = whole_bytes(model);
    loader->is_indexed = feed_estimate_events(feed, window) >= 0;
    if (!range_is_empty(range))
        model->range = (struct time_range){clamp_i64(range.start, window.start, window.end),
                                           clamp_i64(range.end, window.start, window.end)};
}

void loader_end(struct loader *loader)
{
    refolder_free(loader->refolder);
    table_clear(&loader->told);
    model_free(loader->model);
}

/* The newest data, so that the right edge is not blank; the clock, if all hosts are silent. */
static int64_t present(const struct loader *loader)
{
    const struct model *model = loader->model;
    int64_t now = feed_now(loader->feed), newest = now - 2 * SECOND;

    for (size_t i = 0; i < model->host_count; i++)
        newest = max_i64(newest, min_i64(now, model->hosts[i].feed->delivered));
    return min_i64(newest, feed_window(loader->feed).end);
}

/* Each window would tell the same again. */
static void tell(struct loader *loader, const struct notice *notice)
{
    bool is_new = true;

    if (!loader->model->is_live)
        table_add(&loader->told, text_of(notice->message), &is_new);
    if (is_new)
        loader->notify(loader->context, notice);
}

static void take(struct loader *loader, const struct feed_item *item)
{
    if (item->type == FEED_NOTICE)
        tell(loader, item->notice);
    else if (item->type == FEED_EVENT && loader->refolder)
        refolder_add(loader->refolder, &loader->rules, loader->model, item->host, item->event);
    else
        model_take(loader->model, item);
}

static void start_reading(struct loader *loader, enum reading reading, struct coverage coverage)
{
    struct model *model = loader->model;
    struct time_range range = {max_i64(coverage.range.start, model->window.start),
                               min_i64(coverage.range.end, model->window.end)};

    refolder_free(loader->refolder);
    loader->refolder =
        coverage.rules ? refolder_new(model, &loader->rules, coverage.resolution) : NULL;
    loader->reading = reading;
    loader->has_ended = reading == READING_NOTHING;
    model->takes_overview = reading == READING_OVERVIEW;
    model->progress = 0;
    if (reading == READING_NOTHING || range_is_empty(range))
        range = (struct time_range){TIME_LATEST, TIME_LATEST};
    if (coverage.resolution && !coverage.rules)
        feed_read_summary(loader->feed, range, coverage.resolution);
    else
        feed_read_window(loader->feed, range);
}

static void stop_reading(struct loader *loader)
{
    model_cancel_window(loader->model);
    start_reading(loader, READING_NOTHING, (struct coverage){0});
}

static double length_within(const struct model *model, struct time_range range)
{
    int64_t start = max_i64(range.start, model->range.start),
            end = min_i64(range.end, model->range.end);

    return start < end ? (double)(time_clamp(end) - time_clamp(start)) : 0;
}

/* Nothing coarser is left to try. */
static bool is_coarsest(const struct model *model, struct coverage coverage)
{
    return (double)coverage.resolution > fmax(1, length_within(model, ALL_TIME));
}

static bool has_overflowed(const struct loader *loader)
{
    const struct model *model = loader->model;

    if (!model->intake || model->is_live)
        return false;
    if (model->is_overfull)
        return !is_coarsest(model, model->intake->coverage);
    return loader->reading == READING_WINDOW && !model->intake->coverage.resolution &&
           model->intake->store->count > 2 * (size_t)QUICK_EVENTS && loader->is_indexed;
}

static void forget_events(struct loader *loader)
{
    model_start_afresh(loader->model, (struct coverage){.range = NO_RANGE});
    loader->model->intake = NULL;
    loader->needs_overview = true;
}

static void give_up(struct loader *loader)
{
    struct model *model = loader->model;
    struct coverage tried = model->intake->coverage;

    loader->is_too_large = true;
    loader->needs_overview |= loader->reading == READING_OVERVIEW;
    if (loader->reading != READING_AHEAD)
        loader->crowded = (struct coverage){loader->asked, tried.resolution, 0};
    if (model->intake == model->shown)
        forget_events(loader);
    stop_reading(loader);
}

static void end_reading(struct loader *loader)
{
    struct model *model = loader->model;

    if (loader->refolder)
        refolder_flush(loader->refolder, model);
    if (has_overflowed(loader)) {
        give_up(loader);
        return;
    }
    if (model->is_overfull && model->intake)
        loader->notify(loader->context,
                       &(struct notice){NOTICE_DAMAGE, "",
                                        "events are missing here: even merged, they do not fit "
                                        "in --memory"});
    model_end_window(model);
    /* The first reading may have made an index. */
    if (loader->reading == READING_OVERVIEW && !model->is_live)
        loader->is_indexed = feed_estimate_events(loader->feed, model->window) >= 0;
    loader->lacks_samples &= loader->reading == READING_OVERVIEW;
    loader->has_ended = true;
    loader->reading = READING_NOTHING;
}

size_t loader_pump(struct loader *loader, size_t limit)
{
    struct model *model = loader->model;
    enum feed_status status = FEED_ITEM;
    struct feed_item item;
    size_t count = 0;

    while (count < limit && (status = feed_next(loader->feed, &item, 0)) == FEED_ITEM) {
        take(loader, &item);
        count++;
    }
    if (model->is_live && !loader->has_ended)
        model->now = max_i64(model->now, present(loader));
    if (loader->has_ended)
        return count;
    if (!model->is_live)
        model->progress = feed_progress(loader->feed);
    if (status == FEED_END)
        end_reading(loader);
    else if (has_overflowed(loader))
        give_up(loader);
    return count + loader->has_ended;
}

/* Each estimate opens every index, and most frames ask for the same one again. */
static int64_t estimate(struct loader *loader, struct time_range range)
{
    if (range.start != loader->estimated.start || range.end != loader->estimated.end)
        loader->estimate = feed_estimate_events(loader->feed, range);
    loader->estimated = range;
    return loader->estimate;
}

static double events_in(struct loader *loader, struct time_range range)
{
    int64_t known = loader->is_filtered || !loader->is_indexed ? -1 : estimate(loader, range);
    bool unused;

    return known >= 0 ? (double)known : density_count(&loader->model->density, range, &unused);
}

/* Without an index, to fold saves no time. */
static double events_at_most(const struct loader *loader, size_t bytes)
{
    return (double)min_size(bytes / EVENT_BYTES, loader->is_indexed ? QUICK_EVENTS : SIZE_MAX);
}

/* Whether so much of what did not fit is in the range that this would not either. */
static bool is_crowded(const struct loader *loader, struct time_range range)
{
    struct time_range crowded = loader->crowded.range;
    struct time_range shared = {max_i64(range.start, crowded.start),
                                min_i64(range.end, crowded.end)};

    return !range_is_empty(shared) &&
           4 * length_within(loader->model, shared) >= length_within(loader->model, crowded);
}

static struct coverage needed_for(struct loader *loader, struct time_range range, int64_t step)
{
    bool is_dense = events_in(loader, range) > events_at_most(loader, window_bytes(loader->model));

    if (is_crowded(loader, range))
        step = max_i64(step, min_i64(loader->crowded.resolution, TIME_LATEST / COARSER) * COARSER);
    else if (!is_dense)
        return (struct coverage){.range = range};
    return (struct coverage){range, step, fold_rules_hash(&loader->rules)};
}

static bool serves(struct coverage held, struct coverage needed)
{
    return range_covers(held.range, needed.range) &&
           (!held.resolution ||
            (held.resolution <= needed.resolution && held.rules == needed.rules));
}

/* With as much of a margin, for panning, as costs little. */
static struct coverage with_margin(struct loader *loader, struct coverage coverage,
                                   const struct axis *axis)
{
    const struct model *model = loader->model;
    struct time_range shown = axis_range(axis);
    double most = events_at_most(loader, window_bytes(model)) / 2;

    if (is_crowded(loader, coverage.range))
        return coverage;
    for (int columns = axis->columns / (coverage.resolution ? 4 : 1); columns > 0; columns /= 2) {
        int64_t margin = columns * axis->step;
        struct time_range wider = model_corrected_for_all(
            model, (struct time_range){shown.start - margin, shown.end + margin});
        if (coverage.resolution || events_in(loader, wider) <= most) {
            coverage.range = wider;
            break;
        }
    }
    return coverage;
}

/* A filter may leave few events of many, and only reading them tells. */
static bool may_hold_whole(struct loader *loader)
{
    return !loader->is_too_large && (loader->is_filtered || !loader->is_indexed ||
                                     events_in(loader, loader->model->window) <=
                                         events_at_most(loader, whole_bytes(loader->model)));
}

static void read_overview(struct loader *loader, const struct axis *axis)
{
    struct model *model = loader->model;
    bool has_events = !range_is_empty(model->shown->coverage.range);
    struct coverage all = EVERY_EVENT;

    if (has_events ? !model_is_whole(model) : !may_hold_whole(loader)) {
        int64_t step = range_is_empty(model->range)
                           ? SECOND
                           : (model->range.end - model->range.start) / axis->columns + 1;
        all.resolution = max_i64(step, needed_for(loader, ALL_TIME, step).resolution);
    }
    model_cancel_window(model);
    model_forget_overview(model);
    model->intake_limit = all.resolution ? window_bytes(model) : whole_bytes(model);
    if (!has_events && all.resolution)
        model_begin_window(model, all);
    else if (!has_events)
        model_start_afresh(model, all);
    loader->needs_overview = false;
    loader->asked = ALL_TIME;
    loader->lacks_samples = has_events;
    start_reading(loader, READING_OVERVIEW, all);
}

static void read_window(struct loader *loader, enum reading reading, struct coverage coverage)
{
    struct model *model = loader->model;

    model->intake_limit =
        reading == READING_AHEAD
            ? whole_bytes(model) - min_size(holding_bytes(model->shown), window_bytes(model))
            : window_bytes(model);
    model_begin_window(model, coverage);
    start_reading(loader, reading, coverage);
}

static bool may_fit_whole(const struct model *model)
{
    bool unused;

    return density_count(&model->density, ALL_TIME, &unused) * EVENT_BYTES <
           (double)whole_bytes(model);
}

static void show_window(struct loader *loader, const struct axis *axis, bool is_moving)
{
    struct model *model = loader->model;
    struct coverage needed =
        needed_for(loader, model_corrected_for_all(model, axis_range(axis)), axis->step);
    const struct holding *incoming = model->incoming;

    model->is_loading = loader->lacks_samples || !serves(model->shown->coverage, needed);
    if (!model->is_loading) {
        if (loader->reading == READING_WINDOW)
            stop_reading(loader);
        else if (!incoming && loader->reads_ahead && !loader->is_too_large && may_fit_whole(model))
            read_window(loader, READING_AHEAD, EVERY_EVENT);
    } else if (!incoming || loader->reading == READING_AHEAD ||
               !(serves(incoming->coverage, needed) ||
                 (is_moving && incoming->coverage.rules == needed.rules))) {
        loader->asked = needed.range;
        read_window(loader, READING_WINDOW, with_margin(loader, needed, axis));
    }
}

void loader_show(struct loader *loader, const struct axis *axis, struct fold_rules rules,
                 bool is_moving)
{
    struct model *model = loader->model;

    if (model->is_live)
        return;
    loader->rules = rules;
    /* A feed that has just been opened is reading everything. */
    if (loader->is_untouched && !may_hold_whole(loader))
        forget_events(loader);
    loader->is_untouched = false;
    if (loader->needs_overview)
        read_overview(loader, axis);
    model->is_loading = loader->reading == READING_OVERVIEW;
    if (!model->is_loading && !model_is_whole(model))
        show_window(loader, axis, is_moving);
}

bool loader_set_filter(struct loader *loader, const char *filter, struct error *error)
{
    if (!feed_set_filter(loader->feed, filter, error))
        return false;
    loader->is_filtered = *filter;
    loader->is_too_large = false;
    loader->crowded.range = NO_RANGE;
    if (loader->model->is_live)
        model_note_server_filter(loader->model, filter);
    else
        forget_events(loader);
    return true;
}

bool loader_set_metrics(struct loader *loader, struct string_list metrics, struct error *error)
{
    if (!feed_set_metrics(loader->feed, metrics, error))
        return false;
    if (loader->model->is_live)
        return true;
    table_clear(&loader->told);
    if (loader->model->intake == loader->model->shown)
        forget_events(loader);
    loader->needs_overview = true;
    return true;
}
