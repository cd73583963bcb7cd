#include "client/dashboard/loader.h"

void loader_start(struct loader *loader, struct feed *feed, size_t memory_limit)
{
    size_t count = feed_host_count(feed);
    const struct feed_host **hosts = must_calloc(count, sizeof *hosts);
    struct time_range range = feed_range(feed), window = feed_window(feed);

    for (size_t i = 0; i < count; i++)
        hosts[i] = feed_host(feed, i);

    struct model *model = model_new(hosts, count, memory_limit);
    free(hosts);
    *loader = (struct loader){.feed = feed, .model = model, .overview_start = TIME_MIN};
    if (model->is_live) {
        model->now = min_i64(feed_now(feed), window.end);
        model->range = (struct time_range){model->now, model->now};
        return;
    }
    model->window = window;
    model->is_loading = true;
    range = (struct time_range){max_i64(range.start, window.start), min_i64(range.end, window.end)};
    if (!range_is_empty(range))
        model->range = range;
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

static bool wants_nothing_more(const struct loader *loader)
{
    const struct model *model = loader->model;

    return !loader->reader && !model->takes_overview &&
           (loader->is_for_reader || (model->is_full && model->store->open.count == 0));
}

static void take(struct loader *loader, const struct feed_item *item)
{
    if (item->type == FEED_NOTICE)
        loader->notify(loader->context, item->notice);
    else if (!loader->is_for_reader || item->type != FEED_EVENT)
        model_take(loader->model, item);
    else if (loader->reader && !loader->reader(loader->reader_context, item->host, item->event))
        loader->reader = NULL;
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
    if (model->is_loading)
        model->progress = feed_progress(loader->feed);
    if (model->is_loading && status != FEED_END && wants_nothing_more(loader)) {
        feed_read_window(loader->feed, (struct time_range){TIME_LATEST, TIME_LATEST});
        model->takes_events = model->is_loading = false;
    }
    if (status == FEED_END && !loader->has_ended) {
        loader->has_overview |= model->takes_overview;
        loader->has_ended = true;
        model->is_loading = false;
        if (loader->reader)
            loader->reader(loader->reader_context, 0, NULL);
        loader->reader = NULL;
        count++;
    }
    return count;
}

static void read_again(struct loader *loader, int64_t start, bool events, bool overview)
{
    struct model *model = loader->model;

    if (start <= model->range.start)
        start = TIME_MIN;
    if (events)
        model_forget_events(model, start);
    if (overview) {
        model_forget_overview(model);
        loader->overview_start = start;
        loader->has_overview = false;
    }
    model->takes_events = events;
    model->takes_overview = overview;
    model->is_loading = true;
    model->progress = 0;
    loader->has_ended = loader->is_for_reader = false;
    loader->reader = NULL;
    feed_read_window(loader->feed,
                     (struct time_range){max_i64(start, model->window.start), model->window.end});
}

bool loader_seek(struct loader *loader, int64_t time, int64_t before)
{
    const struct model *model = loader->model;
    struct time_range loaded = model->loaded;

    if (model_has_loaded(model, time))
        return false;
    time = clamp_i64(time, model->range.start, model->range.end);
    /* Where events are denser, the memory is full sooner; then the next try starts nearer. */
    if (model->is_full)
        before = min_i64(before, (loaded.end - max_i64(loaded.start, model->range.start)) / 4);

    int64_t start = time - before;
    read_again(loader, start, true, !loader->has_overview || start < loader->overview_start);
    return true;
}

void loader_read_for(struct loader *loader, event_reader *reader, void *context)
{
    read_again(loader, TIME_MIN, false, false);
    loader->is_for_reader = true;
    loader->reader = reader;
    loader->reader_context = context;
}

bool loader_set_filter(struct loader *loader, const char *filter, struct error *error)
{
    if (!feed_set_filter(loader->feed, filter, error))
        return false;
    if (loader->model->is_live)
        model_note_server_filter(loader->model, filter);
    else
        read_again(loader, loader->model->loaded.start, true, true);
    return true;
}

bool loader_set_metrics(struct loader *loader, struct string_list metrics, struct error *error)
{
    const struct model *model = loader->model;

    if (!feed_set_metrics(loader->feed, metrics, error))
        return false;
    if (model->is_loading)
        read_again(loader, model->loaded.start, true, true);
    else if (!model->is_live)
        read_again(loader, TIME_MIN, false, true);
    return true;
}
