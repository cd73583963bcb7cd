/*
 * The feed: live hosts, archives and foreign traces as one stream of events and counter samples.
 *
 * Each host is read on a thread of the feed's own, so one that hangs delays no other. One thread,
 * the consumer, calls everything here; only feed_interrupt() may be called from elsewhere. After
 * feed_open(), nothing waits for a host except feed_next(), and that for as long as it is told.
 */
#pragma once

#include "metrics/event/event.h"
#include "metrics/util/time_range.h"

#include <pcp/pmapi.h>

#define WAIT_FOREVER INT64_C(-1)

struct string_list {
    const char *const *items;
    size_t count;
};

/* All zeros follows the local host's events from now on. feed_open() copies what it needs. */
struct feed_options {
    struct string_list hosts;    /* -h */
    struct string_list archives; /* -a: archives, directories of them and foreign traces */
    const char *start, *finish;  /* -S and -T, as PCPIntro(1) has them */
    int64_t interval;            /* -t: between live samples and fetches; 0 for the default */
    bool host_zone;              /* -z: feed_open() sets TZ to the first host's */
    const char *filter;          /* -x */

    /* Each is NAME, NAME[INSTANCE,...], a branch of the name space, or NAME=EXPRESSION for a
     * derived metric. Counters come as rates. */
    struct string_list metrics;
    bool metrics_optional; /* no NOTICE_METRIC for one that a host lacks */
    bool every_metric;     /* also all the numbers that an archive holds */
    bool no_events;
    bool probes; /* deliver FEED_PROBE */

    bool raw;          /* times are each host's own wall clock, and tags are all zeros */
    bool recent;       /* live hosts start with their agent's history */
    bool until_now;    /* live hosts end once all that happened before feed_open() is delivered */
    bool early_spans;  /* archives give a span as running too, before its final record */
    bool sorted;       /* see feed_next() */
    bool yields;       /* live hosts' threads give way to the consumer's, which answers keys */
    bool no_alignment; /* do not run the FEED_ALIGNER */

    const struct feed_observer *observer; /* for recording: see observer.h */
};

enum host_state {
    HOST_CONNECTING,
    HOST_CONNECTED, /* or, for a file, being read */
    HOST_SLOW,      /* a fetch is overdue */
    HOST_LOST,      /* unreachable; the feed keeps trying, and resumes where it was */
    HOST_NO_AGENT,  /* counters only */
    HOST_DENIED,    /* counters only: this client may see no events, or its filter was refused */
    HOST_DAMAGED,   /* an archive: what is intact is delivered */
    HOST_ENDED,
};

const char *host_state_name(enum host_state state);

enum clock_origin {
    ORIGIN_NONE,    /* the host's wall clock, unbounded */
    ORIGIN_AGENT,   /* the agent's own correction */
    ORIGIN_PROBES,  /* probes through pmcd, made by this feed or kept by `pmweave record` */
    ORIGIN_OFFLINE, /* feed_set_correction() */
};

/* One -h, one archive or trace, or one host's archives in a directory. Two may share a name. */
struct feed_host {
    const char *name;   /* printable; for a live host, the -h text until it first answers */
    const char *source; /* as the user gave it */
    const char *zone;   /* a value for TZ, or "" */
    bool live;
    enum host_state state;
    struct error problem;    /* for a state that is not well: one line that says what to do */
    struct time_range range; /* of a file, known from feed_open() on; corrected roughly */
    double progress;         /* of a file: how much of the window is delivered, from 0 to 1 */
    int64_t delivered;       /* the host has been read up to this time, or TIME_MIN */
    enum clock_origin clock_origin;
    struct clock_tag clock; /* at `delivered`; also with options.raw */
    int64_t probed;         /* for ORIGIN_PROBES: the time of the last probe */
};

/* One instance of one metric on one host. It lives, unchanged, until feed_close(). */
struct series {
    size_t id; /* 0, 1, 2... over the whole feed */
    size_t host;
    const char *request; /* the entry of `metrics` that asked for it, or "" */
    const char *metric;
    const char *instance; /* NULL if the metric has none */
    /* Of the values as delivered: space is in bytes, time in seconds and counts in ones. A counter
     * of time becomes a utilisation, without dimension, where 1 is one busy CPU or disk. */
    pmUnits units;
    const char *units_text; /* "byte/s", "count/s", "s", "" and so on */
    bool is_rate, is_utilisation;
};

struct sample {
    const struct series *series;
    int64_t time;
    int64_t interval; /* since the sample before, which a rate covers; 0 after a gap */
    struct clock_tag clock;
    double value;       /* NaN for a string */
    struct field exact; /* the same as an integer, a double or a string; it has no key */
};

/* One exchange through pmcd: `remote` was read between `sent` and `received`. */
struct feed_probe {
    int64_t sent, received; /* on the prober's clock, which is the same for all hosts */
    int64_t remote;         /* weave.clock.now */
};

enum notice_kind {
    NOTICE_METRIC, /* `subject`, an entry of `metrics`, cannot be had from this host */
    NOTICE_DAMAGE, /* part of a file cannot be read; a loss event marks the place */
    NOTICE_OTHER,
};

struct notice {
    enum notice_kind kind;
    const char *subject; /* or "" */
    const char *message; /* one printable line, which names the host or file */
};

struct metric_help {
    const char *name, *summary, *units_text;
    bool has_instances;
};

enum feed_item_type {
    FEED_EVENT, /* head.time is corrected; clock_tag_raw_time() gives the host's own */
    FEED_SAMPLE,
    FEED_STATE, /* feed_host() has a new state, since `time` */
    FEED_NOTICE,
    FEED_PROBE,
    FEED_METRICS, /* the answer to feed_list_metrics(), sorted by name */
};

/* What it points to is valid until the next feed_next(). */
struct feed_item {
    enum feed_item_type type;
    size_t host;
    int64_t time;
    union {
        const struct event *event;
        const struct sample *sample;
        const struct notice *notice;
        const struct feed_probe *probe;
        struct {
            const struct metric_help *items;
            size_t count;
        } metrics;
    };
};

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

/* Fixed from feed_open() on. All hosts are live, or none is. */
size_t feed_host_count(const struct feed *feed);
bool feed_is_live(const struct feed *feed);
/* Whether a host without events has nothing to give. */
bool feed_wants_only_events(const struct feed *feed);
/* As of the items delivered so far. The pointer and its strings last until feed_close(). */
const struct feed_host *feed_host(const struct feed *feed, size_t host);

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

/* Live hosts change over with no gap or repeat, but a running span that the new filter rejects is
 * not heard of again. For files these two take effect at the next feed_read_window(). On failure,
 * which is a fault in the text, nothing changes. */
bool feed_set_filter(struct feed *feed, const char *filter, struct error *error);
bool feed_set_metrics(struct feed *feed, struct string_list metrics, struct error *error);

/* Asks for one FEED_METRICS item: the host's numeric metrics. It comes after FEED_END too. */
void feed_list_metrics(struct feed *feed, size_t host);

/* Returns the corrected time for the host's wall-clock time `raw`, and fills in `tag` so that
 * clock_tag_raw_time() leads back. It is called on the host's thread. */
typedef int64_t feed_correction(const void *context, int64_t raw, struct clock_tag *tag);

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
