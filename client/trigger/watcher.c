#include "client/trigger/watcher.h"

#include "metrics/filter/filter.h"

enum {
    DRIFT_MAX = 100 /* two clocks move apart by no more than one part in this many */
};

struct watcher *watcher_new(const struct record_options *recording,
                            const struct trigger_options *options, int64_t retention)
{
    size_t count = recording->sources.hosts.count;
    struct watcher *watcher = must_calloc(1, sizeof *watcher + count * sizeof *watcher->hosts);
    struct error checked_before;

    *watcher =
        (struct watcher){.recording = recording,
                         .began = clock_read(CLOCK_MONOTONIC),
                         .retention = retention,
                         .pool = {.limit = options->memory, .share = options->memory / count},
                         .lock = PTHREAD_MUTEX_INITIALIZER,
                         .firings = {.before = options->before,
                                     .after = options->after,
                                     .holdoff = options->holdoff},
                         .count = count};
    for (struct watched_host *host = watcher->hosts; host < watcher->hosts + count; host++) {
        *host = (struct watched_host){.lock = PTHREAD_MUTEX_INITIALIZER,
                                      .progress = {.complete = TIME_MIN, .heard = watcher->began},
                                      .filter = filter_compile(options->filter, &checked_before),
                                      .reader = batch_reader_new()};
        lookback_init(&host->lookback, &watcher->pool);
    }
    return watcher;
}

void watcher_free(struct watcher *watcher)
{
    for (size_t i = 0; i < watcher->count; i++) {
        struct watched_host *host = &watcher->hosts[i];
        lookback_free(&host->lookback);
        filter_free(host->filter);
        batch_reader_free(host->reader);
        counter_plan_free(&host->plan);
        facts_cache_free(&host->cache);
    }
    free(watcher->firings.queue.items);
    free(watcher);
}

/* A fetch can only arrive late, so the least offset is the truest, unless the clock was stepped. */
static int64_t find_offset(const struct host_progress *before, const struct fetched *fetched,
                           int64_t now)
{
    int64_t offset = now - time_clamp(fetched->stamp.time);
    int64_t passed = time_clamp(fetched->stamp.time) - time_clamp(before->latest.stamp.time);

    if (!before->latest.time || passed < 0 || fetched->after_gap ||
        fetched->stamp.tag.epoch != before->latest.stamp.tag.epoch)
        return offset;
    return min_i64(offset, before->offset + passed / DRIFT_MAX);
}

/* A span matches as it ends, or else it would match twice, unless the filter asks for its state. */
static void find_matches(struct watcher *watcher, struct watched_host *host,
                         const struct fetched *fetched, struct fetch_timing timing)
{
    bool tests_running = filter_tests_state(host->filter);
    struct text name = text_of(fetched->host->name);
    int64_t now = clock_read(CLOCK_MONOTONIC);
    struct error reported_by_feed;
    struct batch_header header;
    struct event event;

    if (!batch_open(host->reader, fetched->batch, &header, &reported_by_feed))
        return;
    while (batch_read(host->reader, &event, &reported_by_feed) > 0) {
        int64_t moment = min_i64(event_moment(&event.head, timing), now);
        if (moment < watcher->began ||
            (event.head.type == EVENT_SPAN && event.head.state == SPAN_RUNNING && !tests_running) ||
            filter_test(host->filter, &event, name) != VERDICT_YES)
            continue;
        pthread_mutex_lock(&watcher->lock);
        firings_add_match(&watcher->firings, moment);
        pthread_mutex_unlock(&watcher->lock);
    }
}

static void note_progress(struct watched_host *host, const struct fetched *fetched, int64_t offset,
                          int64_t now)
{
    struct host_progress *progress = &host->progress;
    int64_t until = fetched->stamp.time;

    progress->latest =
        (struct fetched){.domain = fetched->domain, .time = fetched->time, .stamp = fetched->stamp};
    progress->offset = offset;
    host->has_stream |= fetched->batch != NULL;
    if (!fetched->summary || (host->has_stream && !fetched->batch)) /* probes, or no agent now */
        return;
    progress->heard = now;
    if (fetched->batch)
        until = min_i64(until, fetched->drained);
    if (until > 0 && !(fetched->batch && fetched->summary->header.more))
        progress->complete = max_i64(progress->complete, time_clamp(until) + offset);
}

/* Only this thread changes the progress. The matches are in before that tells of them. */
static void take(void *context, size_t index, const struct fetched *fetched)
{
    struct watcher *watcher = context;
    struct watched_host *host = &watcher->hosts[index];
    int64_t now = clock_read(CLOCK_MONOTONIC);
    struct fetch_timing timing = {find_offset(&host->progress, fetched, now),
                                  host->progress.complete};
    bool has_records = fetched->batch && fetched->summary->records > 0;
    struct held_fetch *held = has_records || fetched->has_samples || fetched->after_gap
                                  ? held_fetch_new(fetched, timing, &host->cache)
                                  : NULL;

    if (has_records)
        find_matches(watcher, host, fetched, timing);
    pthread_mutex_lock(&host->lock);
    lookback_forget_before(&host->lookback, now - watcher->retention);
    if (held)
        lookback_add(&host->lookback, held);
    note_progress(host, fetched, timing.offset, now);
    pthread_mutex_unlock(&host->lock);

    struct feed *waiting = watcher->waiting;
    if (waiting)
        feed_interrupt(waiting);
}

static int64_t choose(void *context, size_t index, struct sample_occasion occasion,
                      pmid_list *pmids)
{
    struct watcher *watcher = context;

    return counter_plan_choose(&watcher->hosts[index].plan, watcher->recording, occasion, pmids);
}

struct feed_observer watcher_observer(struct watcher *watcher)
{
    return (struct feed_observer){.context = watcher, .choose = choose, .take = take};
}

struct host_progress watcher_progress(struct watcher *watcher, size_t host)
{
    pthread_mutex_lock(&watcher->hosts[host].lock);
    struct host_progress progress = watcher->hosts[host].progress;
    pthread_mutex_unlock(&watcher->hosts[host].lock);
    return progress;
}
