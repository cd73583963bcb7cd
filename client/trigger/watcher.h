/* Observes a feed: it tests each host's events against the trigger, and holds the latest. */
#pragma once

#include "client/feed/feed.h"
#include "client/record/counters.h"
#include "client/trigger/lookback.h"
#include "client/trigger/firings.h"
#include "client/trigger/options.h"

#include <pthread.h>

/* Times are the recorder's: see held_fetch.h. */
struct host_progress {
    struct fetched latest; /* its domain and times; all zeros if the host has never answered */
    int64_t offset;
    int64_t complete; /* it has given all up to then; or TIME_MIN */
    int64_t heard;    /* when it last gave what it had */
};

struct watched_host {
    pthread_mutex_t lock; /* for these two */
    struct lookback lookback;
    struct host_progress progress;

    /* For the host's thread. */
    struct filter *filter;
    struct batch_reader *reader;
    struct counter_plan plan;
    struct facts_cache cache;
    bool has_stream;
};

struct watcher {
    const struct record_options *recording;
    int64_t began, retention;
    struct lookback_pool pool;
    struct feed *_Atomic waiting; /* a feed to interrupt after each fetch, or NULL */

    pthread_mutex_t lock; /* for the firings */
    struct firings firings;

    size_t count;
    struct watched_host hosts[];
};

/* It holds what is up to `retention` old. */
struct watcher *watcher_new(const struct record_options *recording,
                            const struct trigger_options *options, int64_t retention);
/* After feed_close(). */
void watcher_free(struct watcher *watcher);

struct feed_observer watcher_observer(struct watcher *watcher);
struct host_progress watcher_progress(struct watcher *watcher, size_t host);
