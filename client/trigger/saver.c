#include "client/trigger/saver.h"

#include "client/archive/archive.h"
#include "client/record/archives.h"
#include "metrics/catalog/catalog.h"

enum {
    /* More would take seconds to write as standard records, and ten times the room. */
    UNPACKED_EVENTS_MAX = 100000
};

#define FOR_MEMORY "the recorder had no room for them; raise --memory"

/* With the host's lock. One that has never answered gets our own time. */
static struct host_progress progress_of(const struct watched_host *host)
{
    struct host_progress progress = host->progress;

    if (!progress.latest.time) {
        int64_t now = clock_read(CLOCK_REALTIME);
        progress.latest =
            (struct fetched){.domain = WEAVE_DEFAULT_DOMAIN, .time = now, .stamp.time = now};
        progress.offset = clock_read(CLOCK_MONOTONIC) - now;
    }
    return progress;
}

void saver_begin_set(struct host_saver *saver, struct watched_host *host, int64_t start,
                     int64_t lead)
{
    pthread_mutex_lock(&host->lock);
    *saver = (struct host_saver){
        .host = host, .from = min_i64(start, host->progress.complete), .dropped_range = NO_RANGE};
    lookback_forget_before(&host->lookback, start - lead);
    lookback_cut(&host->lookback, start, &host->progress.latest);
    pthread_mutex_unlock(&host->lock);
}

void saver_open(struct host_saver *saver, const char *directory, const struct feed_host *identity,
                bool always_packs, struct allowance *allowance)
{
    struct watched_host *host = saver->host;
    char *name = archives_name_for(identity->name), *base = must_format("%s/%s", directory, name);
    struct error error;

    for (int number = 2; archive_exists(base); number++) {
        free(base);
        base = must_format("%s/%s-%d", directory, name, number);
    }
    pthread_mutex_lock(&host->lock);
    struct fetched first =
        host->lookback.first ? host->lookback.first->fetched : progress_of(host).latest;
    pthread_mutex_unlock(&host->lock);
    first.host = identity;
    if (!(saver->archive = host_archive_open(base, &first, always_packs, allowance, &error)))
        allowance_stop(allowance, &error);
    free(base);
    free(name);
}

void saver_report(struct host_saver *saver, struct time_range range, enum loss_cause cause,
                  int64_t count, const char *reason)
{
    struct buffer fields = {0};

    if (!saver->archive)
        return;
    pthread_mutex_lock(&saver->host->lock);
    struct host_progress progress = progress_of(saver->host);
    pthread_mutex_unlock(&saver->host->lock);
    fields_add_string(&fields, TEXT("reason"), text_of(reason));
    host_archive_report(saver->archive,
                        &(struct event){.head = {.time = range.start - progress.offset,
                                                 .duration = max_i64(0, range.end - range.start),
                                                 .count = count,
                                                 .clock = progress.latest.stamp.tag,
                                                 .uid = UID_UNKNOWN,
                                                 .type = EVENT_LOSS,
                                                 .cause = cause},
                                        .fields = buffer_text(&fields)});
    buffer_free(&fields);
}

static void report_dropped(struct host_saver *saver)
{
    int64_t count = (int64_t)(saver->dropped.events + saver->dropped.lost);

    if (count > 0)
        saver_report(saver, saver->dropped_range, LOSS_RECORDING_LIMIT, count, FOR_MEMORY);
    if (saver->dropped.uncounted)
        saver_report(saver, saver->dropped_range, LOSS_RECORDING_LIMIT, COUNT_UNKNOWN, FOR_MEMORY);
}

static void write_fetch(struct host_saver *saver, const struct held_fetch *held, bool packs)
{
    int64_t time = held_fetch_time(held);

    if (held->dropped.events || held->dropped.lost || held->dropped.uncounted) {
        event_count_sum(&saver->dropped, held->dropped);
        saver->dropped_range = range_union(
            saver->dropped_range,
            (struct time_range){clamp_i64(held->timing.floor, time - SECOND, time), time});
    }
    if (held->summary.records > 0) {
        if (!saver->has_stream)
            report_dropped(saver);
        saver->has_stream = true;
        saver->dropped = (struct event_count){0};
        saver->dropped_range = NO_RANGE;
    }
    saver->events += held->summary.count.events;
    if (saver->archive)
        host_archive_add_held(saver->archive, &held->fetched, held->facts, packs);
}

void saver_write(struct host_saver *saver, int64_t end)
{
    struct lookback *lookback = &saver->host->lookback;

    for (int64_t began = clock_read(CLOCK_MONOTONIC), last = TIME_MIN; last < began;) {
        pthread_mutex_lock(&saver->host->lock);
        bool packs = saver->events + lookback->events > UNPACKED_EVENTS_MAX;
        struct held_fetch *held =
            lookback->first && lookback->first->timing.floor < end ? lookback_take(lookback) : NULL;
        pthread_mutex_unlock(&saver->host->lock);
        if (!held)
            return;
        write_fetch(saver, held, packs);
        last = held_fetch_time(held);
        held_fetch_free(held);
    }
}

void saver_close(struct host_saver *saver, struct time_range window, struct recorded_totals *totals)
{
    struct watched_host *host = saver->host;

    pthread_mutex_lock(&host->lock);
    int64_t complete = host->progress.complete;
    pthread_mutex_unlock(&host->lock);
    saver_write(saver, window.end);
    pthread_mutex_lock(&host->lock);
    int64_t from = max_i64(saver->from, host->lookback.dropped_until);
    host->lookback.dropped_until = TIME_MIN;
    pthread_mutex_unlock(&host->lock);

    report_dropped(saver);
    saver->dropped = (struct event_count){0};
    if (from > window.start)
        saver_report(saver, (struct time_range){window.start, from}, LOSS_RECORDING_LIMIT,
                     COUNT_UNKNOWN,
                     "the recorder no longer held them: it lacked memory, or the match came late");
    saver->from = min_i64(saver->from, window.start);
    if (complete < window.end)
        saver_report(saver, (struct time_range){max_i64(complete, window.start), window.end},
                     LOSS_RECORDING_CUT, COUNT_UNKNOWN,
                     "the host had not given them when the set was closed");
    totals->cut_short += complete < window.end;
    if (!saver->archive)
        return;
    host_archive_mark_whole(saver->archive);
    host_archive_close(saver->archive, totals);
    saver->archive = NULL;
    saver->has_stream = false; /* readers look for no gap before a further archive */
}
