/* What a feed delivers, and what it knows of each host. */
#pragma once

#include "metrics/event/event.h"
#include "metrics/util/time_range.h"

#include <pcp/pmapi.h>

/* A time as its host's agent gave it. */
struct stamp {
    int64_t time;
    struct clock_tag tag;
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

enum clock_origin {
    ORIGIN_NONE,    /* the host's wall clock, unbounded */
    ORIGIN_AGENT,   /* the agent's own correction */
    ORIGIN_PROBES,  /* probes through pmcd, made by this feed or kept by `pmweave record` */
    ORIGIN_OFFLINE, /* feed_set_correction() */
};

/* The tracer that made a file may have put it on the clock of another file. */
struct tracer_sync {
    uint64_t id;    /* of this recording, or 0 */
    uint64_t peer;  /* of the other, or 0 */
    char method[8]; /* "kvm" or "ptp" */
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
    struct tracer_sync tracer;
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

/* What the events of a fold may differ in, because there were too many kinds to keep apart. */
enum fold_mixture {
    MIXED_NOTHING,
    MIXED_NAMES,
    MIXED_THREADS /* and names */
};

struct fold_sums {
    struct time_range extent; /* from the first start to the last end */
    uint64_t count;
    int64_t busy; /* the sum of their lengths */
    enum fold_mixture mixture;
    bool has_failed; /* all of them have, or none */
};

/* Short events that end in one stretch of time, and are of one kind. They have one source, type and
 * name, and one thread unless they are lines of a log. The kernel's also have one `lane`. */
struct fold {
    struct fold_sums sums;
    struct event longest; /* of them, whole */
};

enum feed_item_type {
    FEED_EVENT, /* head.time is corrected; clock_tag_raw_time() gives the host's own */
    FEED_SAMPLE,
    FEED_STATE, /* feed_host() has a new state, since `time` */
    FEED_NOTICE,
    FEED_PROBE,
    FEED_METRICS, /* the answer to feed_list_metrics(), sorted by name */
    FEED_FOLD,    /* only after feed_read_summary() */
};

/* What it points to is valid until the next feed_next(). */
struct feed_item {
    enum feed_item_type type;
    size_t host;
    int64_t time;
    union {
        const struct event *event;
        const struct fold *fold;
        const struct sample *sample;
        const struct notice *notice;
        const struct feed_probe *probe;
        struct {
            const struct metric_help *items;
            size_t count;
        } metrics;
    };
};
