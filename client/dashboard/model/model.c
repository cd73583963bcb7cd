#include "client/dashboard/model/model.h"

#include <malloc.h>

static struct holding *new_holding(const struct model *model, struct coverage coverage)
{
    struct holding *holding = holding_new(coverage);

    for (size_t i = 0; i < model->host_count; i++)
        store_name_host(holding->store, i, model->hosts[i].feed->name);
    return holding;
}

struct model *model_new(const struct feed_host *const *hosts, size_t count, size_t memory_limit)
{
    struct model *model = must_calloc(1, sizeof *model);

    model->is_live = hosts[0]->live;
    model->memory_limit = memory_limit;
    model->hosts = must_calloc(count, sizeof *model->hosts);
    model->host_count = count;
    for (size_t i = 0; i < count; i++)
        model->hosts[i] = (struct model_host){.feed = hosts[i], .latest = TIME_EARLIEST};
    model->shown = model->intake = new_holding(model, EVERY_EVENT);
    model->store = model->shown->store;
    model->layout =
        layout_new(holding_timebase(model->shown, false), NULL, (struct record_filter){0});
    model->range = NO_RANGE;
    model->window = ALL_TIME;
    model->evicted = TIME_MIN;
    model->intake_limit = memory_limit;
    model->takes_overview = true;
    return model;
}

void model_forget_metrics(struct model *model)
{
    for (size_t i = 0; i < model->metrics.count; i++) {
        free(model->metrics.items[i].name);
        free(model->metrics.items[i].summary);
        free(model->metrics.items[i].units);
    }
    model->metrics.count = 0;
}

void model_forget_overview(struct model *model)
{
    for (size_t i = 0; i < model->charts.count; i++)
        curve_clear(&model->charts.items[i]->curve);
    for (size_t i = 0; i < model->host_count; i++)
        health_clear(&model->hosts[i].health);
    memset(&model->density, 0, sizeof model->density);
    memset(&model->failures, 0, sizeof model->failures);
}

void model_free(struct model *model)
{
    model_forget_overview(model);
    model_forget_metrics(model);
    for (size_t i = 0; i < model->charts.count; i++) {
        curve_clear(&model->charts.items[i]->incoming);
        free(model->charts.items[i]->path);
        free(model->charts.items[i]);
    }
    for (size_t i = 0; i < model->host_count; i++) {
        free(model->hosts[i].charts.items);
        agent_metrics_free(&model->hosts[i].clock_links);
    }
    layout_free(model->layout);
    layout_free(model->next_layout);
    holding_free(model->shown);
    holding_free(model->incoming);
    holding_free(model->outgoing);
    free(model->charts.items);
    free(model->by_series.items);
    free(model->metrics.items);
    free(model->hosts);
    free(model);
}

static struct lane_layout *newest_layout(const struct model *model)
{
    return model->next_layout ? model->next_layout : model->layout;
}

static struct lane_layout *layout_again(const struct model *model, const struct holding *holding)
{
    const struct lane_layout *old = newest_layout(model);

    return layout_new(holding_timebase(holding, old->timebase.raw), old->grouping.field,
                      old->filter);
}

/* That of the newest layout. */
static struct holding *newest_holding(const struct model *model)
{
    return newest_layout(model)->timebase.store == model->store ? model->shown : model->incoming;
}

static void set_next_layout(struct model *model, struct lane_layout *layout)
{
    layout_free(model->next_layout);
    model->next_layout = layout;
    model->tidied = layout->timebase.store->end;
}

static void show_next_layout(struct model *model)
{
    if (newest_holding(model) != model->shown) {
        if (model->outgoing)
            holding_free(model->shown);
        else
            model->outgoing = model->shown;
        model->shown = model->incoming;
        model->store = model->shown->store;
        model->incoming = NULL;
    }
    layout_free(model->layout);
    model->layout = model->next_layout;
    model->next_layout = NULL;
    model->layout_serial++;
}

void model_cancel_window(struct model *model)
{
    if (newest_holding(model) != model->shown)
        set_next_layout(model, layout_again(model, model->shown));
    holding_free(model->incoming);
    model->incoming = model->intake = NULL;
    for (size_t i = 0; i < model->charts.count; i++)
        curve_clear(&model->charts.items[i]->incoming);
}

static void begin_holding(struct model *model, struct coverage coverage)
{
    model_cancel_window(model);
    model->incoming = model->intake = new_holding(model, coverage);
    model->is_overfull = false;
}

void model_start_afresh(struct model *model, struct coverage coverage)
{
    begin_holding(model, coverage);
    set_next_layout(model, layout_again(model, model->incoming));
    show_next_layout(model);
    model->source_serial++;
    for (size_t i = 0; i < model->host_count; i++)
        model->hosts[i].latest = TIME_EARLIEST;
}

/* Returns whether to go on: past one event only in a lane of losses, and only while there is room.
 */
static bool carry_over(struct row_walk *walk, const struct row_entry *entry)
{
    const struct model *model = walk->context;
    struct holding *incoming = model->incoming;
    struct event event;

    store_event(model->store, entry->ref, &event);
    if (!ranges_meet(record_extent(store_record(model->store, entry->ref)),
                     incoming->coverage.range))
        holding_add(incoming, store_origin(model->store, entry->ref)->host, &event);
    return event.head.type == EVENT_LOSS && holding_bytes(incoming) < model->intake_limit / 2;
}

static const struct row *earliest_row(const struct lane *lane)
{
    const struct row *earliest = &lane->points;

    for (int number = lane_depth(lane) - 1; number >= ROW_FIRST; number--)
        if (row_extent(lane_row(lane, number)).start <= row_extent(earliest).start)
            earliest = lane_row(lane, number);
    return earliest;
}

/* Each lane keeps its first event, so that it keeps its place; and no loss is forgotten. */
void model_begin_window(struct model *model, struct coverage coverage)
{
    const struct lane_layout *layout = model->layout;
    struct row_walk walk = {ALL_TIME, .visit = carry_over, .context = model};

    begin_holding(model, coverage);
    for (uint32_t i = 0; i < layout_lane_count(layout); i++) {
        const struct lane *lane = layout_lane(layout, i);
        if (lane->kind == LANE_LOSS || holding_bytes(model->incoming) < model->intake_limit / 2)
            row_walk(earliest_row(lane), &layout->timebase, &walk);
    }
}

void model_end_window(struct model *model)
{
    if (model->incoming)
        set_next_layout(model, layout_again(model, model->incoming));
    model->intake = NULL;
    for (size_t i = 0; i < model->charts.count; i++) {
        curve_refine(&model->charts.items[i]->curve, &model->charts.items[i]->incoming);
        curve_clear(&model->charts.items[i]->incoming);
    }
    model_thin_curves(model);
}

/* The heap would keep its memory, which neither the feed's threads nor analyses take from there. */
void model_drop_outgoing(struct model *model)
{
    bool is_large = holding_bytes(model->outgoing) > model->memory_limit / 8;

    holding_free(model->outgoing);
    model->outgoing = NULL;
    if (is_large)
        malloc_trim(0);
}

record_ref model_adopt(struct model *model, const struct store *other, record_ref ref)
{
    if (other != model->store)
        ref = holding_adopt(model->shown, other, ref);
    while (other != model->store && layout_advance(model->layout))
        continue;
    return ref;
}

void model_lay_out(struct model *model, const char *field, struct record_filter filter, bool raw)
{
    model->layout->filter = filter;
    set_next_layout(model, layout_new(holding_timebase(newest_holding(model), raw), field, filter));
}

void model_note_server_filter(struct model *model, const char *text)
{
    struct error unused;
    struct record_filter kept = {.filter = *text ? filter_compile(text, &unused) : NULL};

    store_drop_running(model->store, &kept);
    filter_free(kept.filter);
    set_next_layout(model, layout_again(model, model->shown));
}

void model_tidy(struct model *model)
{
    if (!model->next_layout && model->tidied != model->store->end &&
        grouping_check(&model->layout->grouping))
        set_next_layout(model, layout_again(model, model->shown));
}

bool model_advance(struct model *model, bool is_settled)
{
    struct lane_layout *layout = newest_layout(model);

    if (is_settled || model->intake != model->shown
            ? layout_is_behind(layout)
            : model->store->end - layout->next > 2 * CHUNK_RECORDS)
        layout_advance(layout);
    else if (model->next_layout)
        show_next_layout(model);
    else
        return false;
    return true;
}

int64_t model_shift(const struct model *model, size_t host, int64_t time)
{
    const struct health *health = &model->hosts[host].health;

    if (!model_is_raw(model))
        return 0;
    return health_offset(health, time + health_offset(health, time));
}

struct time_range model_corrected(const struct model *model, size_t host, struct time_range range)
{
    int64_t shift = model_shift(model, host, range.start);

    return (struct time_range){range.start + shift, range.end + shift};
}

struct time_range model_corrected_for_all(const struct model *model, struct time_range range)
{
    struct time_range all = NO_RANGE;

    range = (struct time_range){time_clamp(range.start), time_clamp(range.end)};
    for (size_t i = 0; i < model->host_count; i++)
        all = range_union(all, (struct time_range){range.start + model_shift(model, i, range.start),
                                                   range.end + model_shift(model, i, range.end)});
    return (struct time_range){all.start <= model->range.start ? TIME_MIN : all.start,
                               all.end >= model->range.end ? TIME_MAX : all.end};
}

bool model_covers(const struct model *model, struct time_range range)
{
    return model_is_whole(model) ||
           (!range_is_empty(model->shown->coverage.range) &&
            ranges_meet(model->shown->coverage.range, model_corrected_for_all(model, range)));
}

bool model_holds(const struct model *model, struct time_range range)
{
    return model_is_whole(model) ||
           (!model_is_folded(model) &&
            range_covers(model->shown->coverage.range, model_corrected_for_all(model, range)));
}

static int64_t on_axis(const struct model *model, size_t host, int64_t corrected)
{
    return time_clamp(corrected - (model_is_raw(model)
                                       ? health_offset(&model->hosts[host].health, corrected)
                                       : 0));
}

static int64_t corrected_now(const struct model *model, size_t host)
{
    const struct model_host *known = &model->hosts[host];

    return time_clamp(model->is_live ? max_i64(known->latest, known->feed->delivered)
                                     : known->latest);
}

int64_t model_host_now(const struct model *model, size_t host)
{
    return on_axis(model, host, corrected_now(model, host));
}

struct tree_scope model_scope(const struct model *model, struct time_range range)
{
    struct tree_scope scope = {.hosts = must_calloc(model->host_count, sizeof *scope.hosts)};

    for (size_t i = 0; i < model->host_count; i++)
        scope.hosts[i] =
            (struct host_scope){model_corrected(model, i, range), corrected_now(model, i)};
    return scope;
}

struct time_range model_extent(const struct model *model)
{
    struct time_range range = model->range, extent = NO_RANGE;

    if (model->is_live)
        range = range_union(range, (struct time_range){model->now, model->now});
    if (range_is_empty(range))
        return (struct time_range){0, 0};
    for (size_t i = 0; i < model->host_count; i++)
        extent = range_union(extent, (struct time_range){on_axis(model, i, time_clamp(range.start)),
                                                         on_axis(model, i, time_clamp(range.end))});
    return extent;
}

struct time_range model_range_in(const struct model *model, const struct timebase *timebase,
                                 record_ref ref)
{
    struct row_entry entry = record_entry(timebase, ref);

    if (entry.end == TIME_OPEN)
        entry.end =
            max_i64(entry.start, model_host_now(model, store_origin(timebase->store, ref)->host));
    return (struct time_range){entry.start, entry.end};
}

struct time_range model_span_range(const struct model *model, record_ref ref)
{
    return model_range_in(model, &model->layout->timebase, ref);
}

const struct lane *model_loss_lane(const struct model *model, size_t host)
{
    return grouping_find(&model->layout->grouping, host, "loss");
}
