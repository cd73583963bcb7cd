/* What a feed is asked to read. */
#pragma once

#include "metrics/event/event.h"
#include "metrics/util/time_range.h"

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
    bool no_fields; /* events may come without their fields, unless there is a filter */
    bool probes;    /* deliver FEED_PROBE */

    int64_t recent_length; /* with `recent`: it is a loss if the history is shorter than this */

    bool raw;          /* times are each host's own wall clock, and tags are all zeros */
    bool recent;       /* live hosts start with their agent's history */
    bool until_now;    /* live hosts end once all that happened before feed_open() is delivered */
    bool early_spans;  /* archives give a span as running too, before its final record */
    bool sorted;       /* see feed_next() */
    bool yields;       /* live hosts' threads give way to the consumer's, which answers keys */
    bool no_alignment; /* do not run the FEED_ALIGNER */

    bool joins_archives; /* as if they were in one directory, where a host's follow each other */

    const struct feed_observer *observer; /* for recording: see observer.h */
};

/* Returns the corrected time for the host's wall-clock time `raw`, and fills in `tag` so that
 * clock_tag_raw_time() leads back. It is called on the host's thread. */
typedef int64_t feed_correction(const void *context, int64_t raw, struct clock_tag *tag);
