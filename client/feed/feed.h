/*
 * The feed: live hosts, archives and foreign traces as one stream of events and counter samples.
 *
 * Each host is read on a thread of the feed's own, so one that hangs delays no other. One thread,
 * the consumer, calls everything here; only feed_interrupt() may be called from elsewhere. After
 * feed_open(), nothing waits for a host except feed_next(), and that for as long as it is told.
 */
#pragma once

#include "client/feed/types/item.h"
#include "client/feed/types/options.h"

#define WAIT_FOREVER INT64_C(-1)

enum feed_status {
    FEED_ITEM,
    FEED_IDLE, /* nothing came in time, or feed_interrupt() was called */
    FEED_END,  /* every host has ended; feed_read_window() starts files again */
};

enum feed_failure {
    FEED_FAILED,
    FEED_MISUSED, /* the options make no sense: a bad filter, time or mixture of sources */
};

struct feed;

/*
 * Opens the files, and waits until every live host has answered or failed, but no longer than a
 * second once one has answered. It fails if a file cannot be opened or no host can be reached.
 * Whether a host that is HOST_NO_AGENT or HOST_DENIED will do is for the caller to say.
 */
struct feed *feed_open(const struct feed_options *options, enum feed_failure *failure,
                       struct error *error);
/* Does not wait for a host that hangs. */
void feed_close(struct feed *feed);

/*
 * Waits up to `timeout` ns for the next item.
 *
 * A host's events come in the order in which they finished. Live, a span may come once as running
 * and again, with the same uid and id, when it is final. Files and options.until_now give each
 * span once: as running only if it never ends. Missing batches come as a loss.
 *
 * With options.sorted, the events and samples of all hosts come in order of time (a span's start):
 * exactly for files and options.until_now, and otherwise as far as a short wait for hosts allows.
 */
enum feed_status feed_next(struct feed *feed, struct feed_item *item, int64_t timeout);

/* For poll(): after FEED_IDLE, it becomes readable when feed_next() has more to say. */
int feed_descriptor(const struct feed *feed);
/* Makes feed_next() return FEED_IDLE soon. Safe in a signal handler and on any thread. */
void feed_interrupt(struct feed *feed);

/* Live hosts end once all that has happened so far is delivered. */
void feed_finish(struct feed *feed);

const char *host_state_name(enum host_state state);

/* Fixed from feed_open() on. All hosts are live, or none is. */
size_t feed_host_count(const struct feed *feed);
bool feed_is_live(const struct feed *feed);
/* Whether a host without events has nothing to give. */
bool feed_wants_only_events(const struct feed *feed);
/* As of the items delivered so far. The pointer and its strings last until feed_close(). */
const struct feed_host *feed_host(const struct feed *feed, size_t host);

/* The host on whose clock its tracer has put this one, if that is open too; or else `host`. */
size_t feed_clock_peer(const struct feed *feed, size_t host);

/* All that the files cover; live, from feed_open() to TIME_MAX. Spans may start earlier. */
struct time_range feed_range(const struct feed *feed);
/* What is being read: as -S and -T say, with TIME_MIN and TIME_MAX for an open end. */
struct time_range feed_window(const struct feed *feed);
/* Of files: how much of the window is delivered, from 0 to 1. */
double feed_progress(const struct feed *feed);
/* The present on the axis of a live feed. */
int64_t feed_now(const struct feed *feed);

/* Files only: drops what is not yet delivered, and reads all that overlaps `window`. */
void feed_read_window(struct feed *feed, struct time_range window);
/*
 * The same for a view in which a column is `resolution` ns wide. Time is cut into stretches of
 * between half of that and all of it. Spans that are longer than a stretch, spans that never end
 * and losses come as they are. Other events come as FEED_FOLD where two or more of a kind end in
 * one stretch; a stretch may have a few folds of one kind. A fold at the window's edge may count
 * events just outside. The filter applies before folding. No span comes early. Where the window has
 * hundreds of megabytes, only about one fetch of samples comes for each stretch.
 */
void feed_read_summary(struct feed *feed, struct time_range window, int64_t resolution);
/* About how many events of the files end in `range`, whatever the filter; or -1 if a file has no
 * index yet, so that any window costs a whole reading. It reads no archive. */
int64_t feed_estimate_events(const struct feed *feed, struct time_range range);

/* Live hosts change over with no gap or repeat, but a running span that the new filter rejects is
 * not heard of again. For files these two take effect at the next feed_read_window(). On failure,
 * which is a fault in the text, nothing changes. */
bool feed_set_filter(struct feed *feed, const char *filter, struct error *error);
bool feed_set_metrics(struct feed *feed, struct string_list metrics, struct error *error);

/* Asks for one FEED_METRICS item: the host's numeric metrics. It comes after FEED_END too. */
void feed_list_metrics(struct feed *feed, size_t host);

/* Replaces a file's own correction from the next feed_read_window() on. The feed calls `release`,
 * unless it is NULL, when it has no more use for `context`. */
void feed_set_correction(struct feed *feed, size_t host, feed_correction *correct, void *context,
                         void (*release)(void *context));

/*
 * Registers `void function(struct feed *)`, which feed_open() calls when it has opened two or more
 * files of which one has ORIGIN_NONE. It sees all their events, unsorted and unfiltered, and may
 * call feed_next(), feed_read_window() and feed_set_correction(). Then the feed starts afresh.
 */
#define FEED_ALIGNER(function) \
    static void (*const registered_##function)(struct feed *) \
        __attribute__((used, section("weave_aligners"))) = (function)
