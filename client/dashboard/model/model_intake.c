/* How the feed's items enter a model, and what goes or is left out at its memory limit. */
#include "client/dashboard/model/model.h"

enum {
    CHARTS_MAX = 1024, /* for each host */
    STATE_BYTES = 32,
    CHECK_EVERY = 256, /* records, or readings of a curve, between looks at the memory */
};

static size_t curves_bytes(const struct model *model)
{
    size_t bytes = 0;

    for (size_t i = 0; i < model->charts.count; i++)
        bytes += curve_bytes(&model->charts.items[i]->curve);
    return bytes;
}

size_t model_bytes(const struct model *model)
{
    return store_bytes(model->store) + layout_bytes(model->layout) + curves_bytes(model) +
           model->state_count * STATE_BYTES +
           (model->next_layout ? layout_bytes(model->next_layout) : 0);
}

static void evict(struct model *model, size_t bytes)
{
    struct store *store = model->store;
    size_t before = store->count;

    store_evict(store, bytes);
    model->state_count = model->state_count * (double)store->count / (before + 1);
    layout_purge(model->layout);
    if (model->next_layout)
        layout_purge(model->next_layout);
    for (record_ref ref = store->first; ref != store->end; ref++) {
        const struct store_record *oldest = store_record(store, ref);
        if (!oldest->is_superseded && !oldest->is_open) {
            model->loaded.start = model->range.start = record_extent(oldest).end;
            break;
        }
    }
    for (size_t i = 0; i < model->host_count; i++)
        if (model->hosts[i].breakdown)
            breakdown_forget(model->hosts[i].breakdown, model->loaded.start);
}

/* Files are read side by side, so all is there only as far as the one that is furthest behind. */
static int64_t complete_until(const struct model *model)
{
    int64_t until = TIME_MAX;

    for (size_t i = 0; i < model->host_count; i++) {
        const struct model_host *host = &model->hosts[i];
        if (host->feed->state != HOST_ENDED)
            until = min_i64(until, max_i64(host->latest, host->feed->range.start));
    }
    return until;
}

static void keep_within_limit(struct model *model)
{
    size_t bytes = model_bytes(model), limit = model->memory_limit;

    if (model->is_live) {
        if (bytes > limit)
            evict(model, bytes - limit + limit / 16);
    } else if (bytes > limit) {
        model->takes_events = false;
    }
    /* The last tenth is for spans that begin in what is loaded, and end later. */
    if (!model->is_live && !model->is_full && bytes > limit - limit / 10) {
        model->is_full = true;
        model->loaded.end = max_i64(model->loaded.start, complete_until(model));
    }
}

static void note_time(struct model *model, struct model_host *host, struct time_range range)
{
    host->latest = max_i64(host->latest, range.end);
    range.start = max_i64(
        range.start, max_i64(model->window.start, model->is_live ? model->loaded.start : TIME_MIN));
    range.end = min_i64(range.end, model->window.end);
    if (!range_is_empty(range))
        model->range = range_union(model->range, range);
}

static bool wants(const struct model *model, size_t host, const struct event *event)
{
    return (model->takes_events && event->head.time <= model->loaded.end) ||
           store_awaits(model->store, host, event);
}

static void take_event(struct model *model, size_t index, const struct event *event)
{
    const struct event_head *head = &event->head;
    struct model_host *host = &model->hosts[index];
    int64_t start = event_extent(head).start, end = event_extent(head).end;
    bool is_loss = head->type == EVENT_LOSS;
    bool is_running = head->type == EVENT_SPAN && head->state == SPAN_RUNNING;

    /* A daemon's span may have run for days before there was anything else to see. */
    if (start > 0 || !is_loss)
        note_time(model, host,
                  (struct time_range){is_running && model->is_live ? end : start, end});
    if (model->takes_overview && !is_running) {
        density_add(&model->density, end, is_loss || (head->has_status && head->status));
        if (is_loss)
            loss_total_add(&host->health.lost, head->count);
        else if (host->charts.count == 0) /* Samples come in order, so they tell it better. */
            health_note_clock(&host->health, start, &head->clock);
    }
    if (!wants(model, index, event))
        return;
    store_add(model->store, index, event);
    if (source_traits(head->source)->is_system &&
        (thread_state_of(event) != THREAD_UNKNOWN || is_process_life(event))) {
        host->breakdown = host->breakdown ? host->breakdown : breakdown_new();
        breakdown_add(host->breakdown, event);
        model->state_count++;
    }
    if (model->store->end % CHECK_EVERY == 0 || event->fields.length > 4 * KIBIBYTE)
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

static void take_sample(struct model *model, size_t index, const struct sample *sample)
{
    struct model_host *host = &model->hosts[index];
    struct chart *chart = chart_for(model, sample->series);
    int64_t time = time_clamp(sample->time);

    note_time(model, host, (struct time_range){time, time});
    host->sample_rounds += time != host->sampled;
    host->sampled = time;
    if (!model->takes_overview || !chart)
        return;
    health_note_clock(&host->health, time, &sample->clock);
    curve_add(&chart->curve, time, sample->interval, sample->value);
    if (chart->total)
        curve_accumulate(&chart->total->curve, time, sample->interval, sample->value);
    if (chart->curve.readings.count % CHECK_EVERY || curves_bytes(model) < model->memory_limit / 4)
        return;
    for (size_t i = 0; i < model->charts.count; i++)
        curve_thin(&model->charts.items[i]->curve);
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
        take_event(model, item->host, item->event);
    else if (item->type == FEED_SAMPLE && item->sample->exact.type == FIELD_STRING)
        agent_metrics_add(&host->clock_links, item->sample);
    else if (item->type == FEED_SAMPLE)
        take_sample(model, item->host, item->sample);
    else if (item->type == FEED_STATE && model->is_live)
        health_note_state(&host->health, item->time, host->feed->state);
    else if (item->type == FEED_METRICS)
        take_metrics(model, item->metrics.items, item->metrics.count);
}
