#include "client/dashboard/model/model.h"

static struct store *new_store(const struct model *model)
{
    struct store *store = store_new();

    store->names_threads = true;
    for (size_t i = 0; i < model->host_count; i++)
        store_name_host(store, i, model->hosts[i].feed->name);
    return store;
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
    model->store = new_store(model);
    model->layout = layout_new(model->store, NULL, (struct record_filter){0}, false);
    model->range = NO_RANGE;
    model->window = model->loaded = (struct time_range){TIME_MIN, TIME_MAX};
    model->takes_events = model->takes_overview = true;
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
}

static void forget_states(struct model *model)
{
    for (size_t i = 0; i < model->host_count; i++) {
        if (model->hosts[i].breakdown)
            breakdown_free(model->hosts[i].breakdown);
        model->hosts[i].breakdown = NULL;
    }
    model->state_count = 0;
}

void model_free(struct model *model)
{
    model_forget_overview(model);
    model_forget_metrics(model);
    for (size_t i = 0; i < model->charts.count; i++) {
        free(model->charts.items[i]->path);
        free(model->charts.items[i]);
    }
    for (size_t i = 0; i < model->host_count; i++) {
        free(model->hosts[i].charts.items);
        agent_metrics_free(&model->hosts[i].clock_links);
    }
    forget_states(model);
    layout_free(model->layout);
    layout_free(model->next_layout);
    store_free(model->store);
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

static struct lane_layout *layout_again(const struct model *model, const struct store *store)
{
    const struct lane_layout *old = newest_layout(model);

    return layout_new(store, old->grouping.field, old->filter, old->timebase.raw);
}

static void set_next_layout(struct model *model, struct lane_layout *layout)
{
    layout_free(model->next_layout);
    model->next_layout = layout;
    model->tidied = model->store->end;
}

static void show_next_layout(struct model *model)
{
    layout_free(model->layout);
    model->layout = model->next_layout;
    model->next_layout = NULL;
    model->layout_serial++;
}

void model_forget_events(struct model *model, int64_t start)
{
    struct store *old = model->store;

    model->store = new_store(model);
    model->store_serial++;
    set_next_layout(model, layout_again(model, model->store));
    show_next_layout(model);
    store_free(old);
    forget_states(model);
    model->loaded = (struct time_range){start, TIME_MAX};
    model->is_full = false;
    for (size_t i = 0; i < model->host_count; i++)
        model->hosts[i].latest = TIME_EARLIEST;
}

void model_lay_out(struct model *model, const char *field, struct record_filter filter, bool raw)
{
    set_next_layout(model, layout_new(model->store, field, filter, raw));
}

void model_note_server_filter(struct model *model, const char *text)
{
    struct error unused;
    struct record_filter kept = {.filter = *text ? filter_compile(text, &unused) : NULL};

    store_drop_running(model->store, &kept);
    filter_free(kept.filter);
    set_next_layout(model, layout_again(model, model->store));
}

void model_tidy(struct model *model)
{
    if (!model->next_layout && model->tidied != model->store->end &&
        grouping_check(&model->layout->grouping))
        set_next_layout(model, layout_again(model, model->store));
}

bool model_advance(struct model *model, bool is_settled)
{
    struct lane_layout *layout = newest_layout(model);

    if (model->store->end - layout->next > (is_settled ? 0 : 2 * CHUNK_RECORDS))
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

struct time_range model_span_range(const struct model *model, record_ref ref)
{
    struct row_entry entry = row_entry_of(&model->layout->timebase, ref);

    if (entry.end == TIME_OPEN)
        entry.end =
            max_i64(entry.start, model_host_now(model, store_origin(model->store, ref)->host));
    return (struct time_range){entry.start, entry.end};
}

const struct lane *model_loss_lane(const struct model *model, size_t host)
{
    return grouping_find(&model->layout->grouping, host, "loss");
}
