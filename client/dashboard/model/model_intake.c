/* How the feed's items enter a model, and what goes at its memory limit. */
#include "client/dashboard/model/model.h"

enum {
    CHARTS_MAX = 1024, /* for each host */
    ROW_BYTES = 8,     /* for an event in a layout, about */
    CHECK_EVERY = 256, /* records, or readings of a curve, between looks at the memory */
};

static size_t curves_bytes(const struct model *model)
{
    size_t bytes = 0;

    for (size_t i = 0; i < model->charts.count; i++)
        bytes += curve_bytes(&model->charts.items[i]->curve) +
                 curve_bytes(&model->charts.items[i]->incoming);
    return bytes;
}

void model_thin_curves(struct model *model)
{
    if (curves_bytes(model) < model->memory_limit / 4)
        return;
    for (size_t i = 0; i < model->charts.count; i++) {
        curve_thin(&model->charts.items[i]->curve);
        curve_thin(&model->charts.items[i]->incoming);
    }
}

size_t model_room(const struct model *model)
{
    return model->memory_limit - min_size(curves_bytes(model), model->memory_limit / 4);
}

size_t model_bytes(const struct model *model)
{
    return holding_bytes(model->shown) + layout_bytes(model->layout) + curves_bytes(model) +
           (model->incoming ? holding_bytes(model->incoming) : 0) +
           (model->next_layout ? layout_bytes(model->next_layout) : 0);
}

static void evict(struct model *model, size_t bytes)
{
    struct holding *held = model->shown;
    struct store *store = held->store;
    size_t before = store->count;

    store_evict(store, bytes);
    held->state_count = held->state_count * (double)store->count / (before + 1);
    layout_purge(model->layout);
    if (model->next_layout)
        layout_purge(model->next_layout);
    for (record_ref ref = store->first; ref != store->end; ref++) {
        const struct store_record *oldest = store_record(store, ref);
        if (!oldest->is_superseded && !oldest->is_open) {
            model->evicted = model->range.start = record_extent(oldest).end;
            break;
        }
    }
    for (size_t i = 0; i < held->breakdowns.count; i++)
        if (held->breakdowns.items[i])
            breakdown_forget(held->breakdowns.items[i], model->evicted);
}

static void keep_within_limit(struct model *model)
{
    size_t limit = model->memory_limit, bytes;

    if (model->is_live && (bytes = model_bytes(model)) > limit)
        evict(model, bytes - limit + limit / 16);
    if (!model->is_live)
        model->is_overfull =
            holding_bytes(model->intake) + model->intake->store->count * ROW_BYTES >
            min_size(model->intake_limit, model_room(model));
}

static void note_time(struct model *model, struct model_host *host, struct time_range range)
{
    host->latest = max_i64(host->latest, range.end);
    range.start = max_i64(range.start, max_i64(model->window.start, model->evicted));
    range.end = min_i64(range.end, model->window.end);
    if (!range_is_empty(range))
        model->range = range_union(model->range, range);
}

/* `fold` is NULL for an event that stands alone. */
static void note_overview(struct model *model, struct model_host *host, const struct event *event,
                          const struct fold *fold, struct time_range extent)
{
    const struct event_head *head = &event->head;
    bool has_failed = event_has_failed(event);

    if (has_failed)
        density_add(&model->failures,
                    (struct time_range){extent.start, fold ? extent.end : extent.start}, 1, true);
    density_add(&model->density, (struct time_range){fold ? extent.start : extent.end, extent.end},
                fold ? fold->sums.count : 1, has_failed);
    if (head->type == EVENT_LOSS)
        loss_total_add(&host->health.lost, head->count);
    else if (host->charts.count == 0) /* Samples come in order, so they tell it better. */
        health_note_clock(&host->health, event_extent(head).start, &head->clock);
}

static void take_event(struct model *model, size_t index, const struct event *event,
                       const struct fold *fold)
{
    const struct event_head *head = &event->head;
    struct model_host *host = &model->hosts[index];
    struct time_range extent = event_extent(head);
    bool is_running = head->type == EVENT_SPAN && head->state == SPAN_RUNNING;

    if (fold)
        extent = range_union(extent, (struct time_range){time_clamp(fold->sums.extent.start),
                                                         time_clamp(fold->sums.extent.end)});
    /* A daemon's span may have run for days before there was anything else to see. */
    if (extent.start > 0 || head->type != EVENT_LOSS)
        note_time(model, host,
                  (struct time_range){is_running && model->is_live ? extent.end : extent.start,
                                      extent.end});
    if (model->takes_overview && !is_running)
        note_overview(model, host, event, fold, extent);
    if (!model->intake || model->is_overfull)
        return;
    if (fold)
        holding_add_fold(model->intake, index, fold);
    else
        holding_add(model->intake, index, event);
    if (model->intake->store->end % CHECK_EVERY == 0 || event->fields.length > 4 * KIBIBYTE)
        keep_within_limit(model);
}

static struct chart *new_chart(struct model *model, struct series series)
{
    struct chart *chart = must_calloc(1, sizeof *chart);

    chart->series = series;
    chart->path = series.instance ? must_format("chart/%s[%s]", series.metric, series.instance)
                                  : must_format("chart/%s", series.metric);
    *ARRAY_PUSH(model->hosts[series.host].charts) = chart;
    *ARRAY_PUSH(model->charts) = chart;
    return chart;
}

static struct chart *total_for(struct model *model, struct series series)
{
    const struct metric_sum *sum = sum_with_part(series.request);

    if (!sum)
        return NULL;

    struct chart **total = &model->hosts[series.host].totals[sum - sums];
    series.request = sum->name;
    series.metric = sum->title;
    if (!*total)
        *total = new_chart(model, series);
    return *total;
}

static struct chart *chart_for(struct model *model, const struct series *series)
{
    while (model->by_series.count <= series->id)
        *ARRAY_PUSH(model->by_series) = NULL;

    struct chart **chart = &model->by_series.items[series->id];
    if (!*chart && model->hosts[series->host].charts.count < CHARTS_MAX) {
        *chart = new_chart(model, *series);
        (*chart)->total = total_for(model, *series);
    }
    return *chart;
}

static struct curve *curve_to_fill(const struct model *model, struct chart *chart)
{
    return model->takes_overview ? &chart->curve : &chart->incoming;
}

static void take_sample(struct model *model, size_t index, const struct sample *sample)
{
    struct model_host *host = &model->hosts[index];
    struct chart *chart = chart_for(model, sample->series);
    int64_t time = time_clamp(sample->time);

    note_time(model, host, (struct time_range){time, time});
    host->sample_rounds += time != host->sampled;
    host->sampled = time;
    if (!chart || !(model->takes_overview || model->intake))
        return;
    if (model->takes_overview)
        health_note_clock(&host->health, time, &sample->clock);

    struct curve *curve = curve_to_fill(model, chart);
    curve_add(curve, time, sample->interval, sample->value);
    if (chart->total)
        curve_accumulate(curve_to_fill(model, chart->total), time, sample->interval, sample->value);
    if (curve->readings.count % CHECK_EVERY == 0)
        model_thin_curves(model);
}

static void take_metrics(struct model *model, const struct metric_help *metrics, size_t count)
{
    model_forget_metrics(model);
    for (size_t i = 0; i < count; i++)
        *ARRAY_PUSH(model->metrics) =
            (struct known_metric){must_strdup(metrics[i].name), must_strdup(metrics[i].summary),
                                  must_strdup(metrics[i].units_text), metrics[i].has_instances};
}

void model_take(struct model *model, const struct feed_item *item)
{
    struct model_host *host = &model->hosts[item->host];

    store_name_host(model->store, item->host, host->feed->name);
    if (item->type == FEED_EVENT)
        take_event(model, item->host, item->event, NULL);
    else if (item->type == FEED_FOLD)
        take_event(model, item->host, &item->fold->longest,
                   item->fold->sums.count > 1 ? item->fold : NULL);
    else if (item->type == FEED_SAMPLE && item->sample->exact.type == FIELD_STRING)
        agent_metrics_add(&host->clock_links, item->sample);
    else if (item->type == FEED_SAMPLE)
        take_sample(model, item->host, item->sample);
    else if (item->type == FEED_STATE && model->is_live)
        health_note_state(&host->health, item->time, host->feed->state);
    else if (item->type == FEED_METRICS)
        take_metrics(model, item->metrics.items, item->metrics.count);
}
