/* Delivers what the hosts' threads have read. */
#include "client/feed/feed.h"

#include "client/feed/counters/metric_request.h"
#include "client/feed/consumer/sorter.h"
#include "client/feed/consumer/state.h"
#include "client/feed/file/replay.h"
#include "metrics/filter/filter.h"

#include <stdlib.h>

#define SORT_MEMORY (64 * MEBIBYTE)
#define CACHE_LINE_SIZE ((size_t)64)
#define PREFETCH_DISTANCE KIBIBYTE
#define SORT_TIMEOUT SECOND
#define SLOW_AFTER (2 * SECOND)
#define ABANDON_AFTER (5 * SECOND) /* a host that hangs when the feed is to finish */

const char *host_state_name(enum host_state state)
{
    static const char *const names[] = {
        [HOST_CONNECTING] = "connecting",
        [HOST_CONNECTED] = "connected",
        [HOST_SLOW] = "slow",
        [HOST_LOST] = "lost",
        [HOST_NO_AGENT] = "no agent",
        [HOST_DENIED] = "denied",
        [HOST_DAMAGED] = "damaged",
        [HOST_ENDED] = "ended",
    };

    return names[state];
}

/* Whether items go out as the hosts move on, and not all at the end. */
static bool sorts_as_it_goes(const struct feed *feed)
{
    return feed->sorter && feed->live && !feed->request.options.until_now;
}

void feed_restart(struct feed *feed)
{
    chunk_free(feed->chunk);
    feed->chunk = NULL;
    sorter_free(feed->sorter);
    feed->sorter = NULL;
    if (feed->request.options.sorted)
        feed->sorter =
            sorter_new(feed->live && !feed->request.options.until_now ? SIZE_MAX : SORT_MEMORY);
    for (size_t i = 0; i < feed->host_count && !feed->live; i++) {
        struct host_view *host = &feed->hosts[i];
        host->has_ended = false;
        host->status.state = host->announced = HOST_CONNECTED;
        host->status.progress = 0;
        host->status.delivered = TIME_MIN;
    }
    feed->request.generation++;
    hub_set_request(feed->hub, &feed->request);
}

void feed_close(struct feed *feed)
{
    if (!feed)
        return;
    chunk_free(feed->chunk);
    sorter_free(feed->sorter);
    if (feed->hub)
        hub_close(feed->hub);
    read_request_free(&feed->request);
    free(feed->hosts);
    free(feed);
}

static bool announce(struct feed *feed, size_t index, int64_t time, struct feed_item *item)
{
    struct host_view *host = &feed->hosts[index];

    if (host->status.state == host->announced)
        return false;
    host->announced = host->status.state;
    *item = (struct feed_item){.type = FEED_STATE, .host = index, .time = time};
    return true;
}

static bool next_in_chunk(struct feed *feed, struct feed_item *item)
{
    while (feed->delivered < feed->chunk->items.length) {
        struct packed_item *packed =
            (struct packed_item *)(feed->chunk->items.data + feed->delivered);
        feed->delivered += packed->size;
        /* Another core wrote them. */
        for (size_t ahead = 0; ahead < 3 * CACHE_LINE_SIZE; ahead += CACHE_LINE_SIZE)
            __builtin_prefetch((const char *)packed + PREFETCH_DISTANCE + ahead, 1);
        if (!feed->sorter || !item_is_sorted(packed)) {
            item_unpack(packed, item);
            return true;
        }
    }
    return false;
}

/* A host in trouble is not waited for. */
static void release_sorted(struct feed *feed)
{
    int64_t time = TIME_MAX;

    if (!sorts_as_it_goes(feed))
        return;
    for (const struct host_view *host = feed->hosts; host < feed->hosts + feed->host_count; host++)
        if (!host->has_ended && host->status.state != HOST_LOST && host->status.state != HOST_SLOW)
            time = min_i64(time, host->status.delivered);
    sorter_release(feed->sorter, time, hub_now(feed->hub) - SORT_TIMEOUT);
}

/* Returns whether there is a new state to tell of. */
static bool finish_chunk(struct feed *feed, struct feed_item *item)
{
    struct item_chunk *chunk = feed->chunk;
    struct host_view *host = &feed->hosts[chunk->host];
    bool is_new = false;

    if (!chunk->answers_request) {
        struct time_range range = host->status.range;
        host->status = chunk->status;
        host->status.range = range;
        host->has_ended = chunk->is_last;
        host->knows_now |= chunk->knows_now;
        if (chunk->knows_now)
            host->now_offset = chunk->now_offset;
        is_new = announce(feed, chunk->host, chunk->status_time, item);
    }
    bool ends_fetch = chunk->knows_now;
    feed->chunk = NULL;
    if (feed->sorter && !chunk->answers_request)
        sorter_add(feed->sorter, chunk, hub_now(feed->hub));
    else
        chunk_free(chunk);
    if (ends_fetch)
        release_sorted(feed);
    return is_new;
}

static bool take_chunk(struct feed *feed)
{
    feed->delivered = 0;
    while ((feed->chunk = hub_take_chunk(feed->hub))) {
        const struct item_chunk *chunk = feed->chunk;
        bool is_stale = feed->live ? feed->hosts[chunk->host].has_ended
                                   : chunk->generation != feed->request.generation;
        if (chunk->answers_request)
            return true;
        if (!is_stale) {
            feed->hosts[chunk->host].status.name = chunk->status.name;
            return true;
        }
        chunk_free(feed->chunk);
    }
    return false;
}

/* A thread that hangs cannot say so itself. */
static bool find_slow_host(struct feed *feed, struct feed_item *item)
{
    const struct feed_observer *observer = hub_observer(feed->hub);
    bool may_abandon = !observer || !observer->owns_host; /* its owner starts it again */

    for (size_t i = 0; i < feed->host_count && feed->live; i++) {
        struct host_view *host = &feed->hosts[i];
        int64_t overdue = host->has_ended ? 0 : hub_overdue(feed->hub, i);
        bool is_lost = host->status.state == HOST_LOST;
        if (may_abandon && overdue > 0 &&
            hub_finish_time(feed->hub) < hub_now(feed->hub) - SECOND &&
            (is_lost || overdue > ABANDON_AFTER))
            host->has_ended = true;
        if (overdue > SLOW_AFTER && !is_lost) {
            host->status.state = HOST_SLOW;
            error_set(&host->status.problem, "%s is not answering; going on without it meanwhile",
                      host->status.name);
            if (announce(feed, i, feed_now(feed) - overdue, item))
                return true;
        }
    }
    return false;
}

static bool all_have_ended(const struct feed *feed)
{
    for (size_t i = 0; i < feed->host_count; i++)
        if (!feed->hosts[i].has_ended)
            return false;
    return true;
}

static bool next_sorted(struct feed *feed, struct feed_item *item)
{
    struct packed_item *packed = feed->sorter ? sorter_next(feed->sorter) : NULL;

    if (packed)
        item_unpack(packed, item);
    return packed;
}

/* What there is without another chunk: FEED_IDLE for nothing. */
static enum feed_status next_when_quiet(struct feed *feed, struct feed_item *item)
{
    if (find_slow_host(feed, item))
        return FEED_ITEM;
    bool has_ended = all_have_ended(feed);
    if (has_ended && feed->sorter)
        sorter_release_all(feed->sorter);
    else
        release_sorted(feed);
    return next_sorted(feed, item) ? FEED_ITEM : has_ended ? FEED_END : FEED_IDLE;
}

enum feed_status feed_next(struct feed *feed, struct feed_item *item, int64_t timeout)
{
    int64_t deadline = TIME_MIN;
    bool has_waited = false;

    for (;;) {
        if (feed->chunk ? next_in_chunk(feed, item) || finish_chunk(feed, item)
                        : next_sorted(feed, item))
            return FEED_ITEM;
        if (next_sorted(feed, item))
            return FEED_ITEM;
        if (atomic_exchange(&feed->is_interrupted, false))
            return FEED_IDLE;
        if (take_chunk(feed))
            continue;
        enum feed_status status = next_when_quiet(feed, item);
        int64_t now = hub_now(feed->hub);
        if (deadline == TIME_MIN)
            deadline = timeout < 0 || timeout > TIME_MAX - now ? TIME_MAX : now + timeout;
        if (status == FEED_ITEM || (has_waited && (status == FEED_END || now >= deadline)))
            return status;
        /* This also clears the descriptor, so one more look must follow. */
        hub_wait(feed->hub, status == FEED_END     ? 0
                            : deadline == TIME_MAX ? WAIT_FOREVER
                                                   : max_i64(0, deadline - now));
        has_waited = true;
    }
}

int feed_descriptor(const struct feed *feed)
{
    return hub_descriptor(feed->hub);
}

void feed_interrupt(struct feed *feed)
{
    feed->is_interrupted = true;
    hub_wake(feed->hub);
}

void feed_finish(struct feed *feed)
{
    hub_finish_at(feed->hub, hub_now(feed->hub));
}

size_t feed_host_count(const struct feed *feed)
{
    return feed->host_count;
}

size_t feed_clock_peer(const struct feed *feed, size_t host)
{
    uint64_t peer = feed->hosts[host].status.tracer.peer;

    for (size_t i = 0; peer && i < feed->host_count; i++)
        if (feed->hosts[i].status.tracer.id == peer)
            return i;
    return host;
}

bool feed_is_live(const struct feed *feed)
{
    return feed->live;
}

bool feed_wants_only_events(const struct feed *feed)
{
    const struct read_request *request = &feed->request;

    return !request->options.every_metric && !request->options.probes && request->metric_count == 0;
}

const struct feed_host *feed_host(const struct feed *feed, size_t host)
{
    return &feed->hosts[host].status;
}

struct time_range feed_range(const struct feed *feed)
{
    return feed->range;
}

struct time_range feed_window(const struct feed *feed)
{
    return feed->request.window;
}

double feed_progress(const struct feed *feed)
{
    double sum = 0;

    for (size_t i = 0; i < feed->host_count; i++)
        sum += feed->hosts[i].status.progress;
    return sum / (double)feed->host_count;
}

int64_t feed_now(const struct feed *feed)
{
    const struct host_view *host = feed->hosts;

    while (host < feed->hosts + feed->host_count - 1 && !host->knows_now)
        host++;
    return wrapping_add(hub_now(feed->hub), host->now_offset);
}

void feed_read_summary(struct feed *feed, struct time_range window, int64_t resolution)
{
    if (feed->live)
        return;
    feed->request.window = window;
    feed->request.resolution = resolution;
    feed_restart(feed);
}

void feed_read_window(struct feed *feed, struct time_range window)
{
    feed_read_summary(feed, window, 0);
}

int64_t feed_estimate_events(const struct feed *feed, struct time_range range)
{
    int64_t total = 0;

    for (const struct host_view *host = feed->hosts; host < feed->hosts + feed->host_count;
         host++) {
        int64_t count =
            host->replay ? replay_estimate(host->replay, host->status.range.start, range) : -1;
        if (count < 0)
            return -1;
        total = min_i64(total + count, TIME_LATEST - 1);
    }
    return total;
}

bool feed_set_filter(struct feed *feed, const char *filter, struct error *error)
{
    struct filter *compiled = filter_compile(filter ? filter : "", error);

    if (!compiled)
        return false;
    filter_free(compiled);
    read_request_set_filter(&feed->request, filter);
    if (feed->live && feed->request.generation > 0)
        hub_set_request(feed->hub, &feed->request);
    return true;
}

bool feed_set_metrics(struct feed *feed, struct string_list metrics, struct error *error)
{
    for (size_t i = 0; i < metrics.count; i++)
        if (!metric_request_check(metrics.items[i], error))
            return false;
    read_request_set_metrics(&feed->request, metrics);
    if (feed->live && feed->request.generation > 0)
        hub_set_request(feed->hub, &feed->request);
    return true;
}

void feed_list_metrics(struct feed *feed, size_t host)
{
    hub_ask_for_metrics(feed->hub, host);
}

void feed_set_correction(struct feed *feed, size_t host, feed_correction *correct, void *context,
                         void (*release)(void *context))
{
    struct feed_host *status = &feed->hosts[host].status;
    struct clock_tag tag = {0};

    if (correct && !feed->request.options.raw) {
        status->range.start =
            correct(context, clock_tag_raw_time(&status->clock, status->range.start), &tag);
        status->range.end =
            correct(context, clock_tag_raw_time(&status->clock, status->range.end), &tag);
        status->clock = tag;
        status->clock_origin = ORIGIN_OFFLINE;
        feed_measure_range(feed);
    }
    hub_give_correction(feed->hub, host, (struct offline_correction){correct, context, release});
}

void feed_measure_range(struct feed *feed)
{
    feed->range = (struct time_range){TIME_MAX, TIME_MIN};
    for (size_t i = 0; i < feed->host_count; i++) {
        feed->range.start = min_i64(feed->range.start, feed->hosts[i].status.range.start);
        feed->range.end = max_i64(feed->range.end, feed->hosts[i].status.range.end);
    }
}
