/*
 * Where the time went: counts and total, self and critical time, summed by name, by line and so on.
 * `pmweave report` prints a profile, and the dashboard's panes show one. It is made in short steps.
 */
#pragma once

#include "client/analysis/causes.h"
#include "client/analysis/spread.h"
#include "client/analysis/usage.h"
#include "metrics/pairing/breakdown.h"
#include "metrics/util/histogram.h"

enum ranking_kind {
    BY_LINE,
    BY_COMMAND, /* a real name, for spans that are neither containers nor groupings: see script.h */
    BY_FUNCTION,      /* a name, for containers */
    BY_SYSTEM,        /* a name, for the kernel's spans, which are in none of the above */
    BY_FAILURE,       /* a name, its line, its host and its status: see failures.h */
    BY_OTHER_FAILURE, /* the same, for spans after which the job went on */
    BY_NAME,          /* for any span or point */
    BY_PATH,          /* a name, its line and its host: only time on the critical path */
    RANKING_COUNT
};

struct entry_details {
    struct usage usage;       /* during the self time; BY_PATH: during the critical time */
    struct activity activity; /* likewise */
    int64_t states[THREAD_STATE_COUNT]; /* parts of `total` */
    bool has_states;
};

/* Spans inside another of the same entry, such as the stages of a pipeline on its line, are part
 * of that one: they add no total time, and self time that they share counts once. */
struct profile_entry {
    /* The outermost span with the most self time. BY_NAME: the longest, or else the first point. */
    record_ref example;
    record_ref line_span; /* which has the example's source line: itself, or a program's ancestor */
    uint64_t count, failures;
    int64_t total, self, longest, critical;
    int64_t first;         /* the earliest time */
    struct spread *spread; /* of its outermost spans, if it has several and `keeps_spread` */

    /* Private. */
    struct entry_details *details; /* NULL while there is nothing to tell */
    int64_t example_self;
    struct entry_instance *instance; /* while an outermost span is being counted */
};

/* What the entries of BY_NAME really are. */
struct name_entry {
    struct profile_entry entry;
    struct text name;
    bool is_container;        /* a function and a command of one name are two entries */
    struct histogram lengths; /* of its spans, whole */
};

struct ranking {
    ARRAY_OF(struct profile_entry *) entries; /* the greatest first; BY_PATH in order of time */
    struct table table;
};

struct profile_options {
    unsigned rankings;           /* a bit for each kind to make */
    struct tree_scope scope;     /* times count only within each host's range */
    struct record_filter filter; /* an event that fails it is not counted, but remains a child */
    bool skips_times;            /* only BY_NAME's counts and lengths, which is much quicker */
    bool keeps_spread;
    /* Both are borrowed, and may be NULL. */
    struct usage_log *usage;
    struct breakdown *const *breakdowns; /* by host, and NULL for one without thread states */
};

/* All zeros is empty. */
struct profile {
    struct tree tree;
    struct ranking rankings[RANKING_COUNT];
    struct time_range range; /* of the spans that were counted; the kernel's only if that is all */
    struct causes causes;    /* made with BY_PATH */
    bool *fatal;             /* made with BY_FAILURE: see failures_find_fatal() */
    int64_t path_length;
    bool has_counters; /* that cover any entry */
    bool is_sampled;   /* processes were found by sampling, so short ones are missing */

    /* Private. */
    struct profile_options options;
    struct store_scan scan;
    struct time_range system_range;
    struct table texts;
    struct activity_reader reader;
    bool has_details; /* counters, or evidence of what threads did */
    struct event_site *sites;
    ARRAY_OF(struct entry_instance *) instances; /* those in use first, the innermost last */
    size_t instances_used;
    ARRAY_OF(struct profile_ancestor) ancestors; /* of the next span */
    uint32_t next;
};

void profile_begin(struct profile *profile, const struct store *store,
                   struct profile_options options);
/* Takes about a millisecond. Call it until it returns false, and then read the rankings; but not
 * once tree_is_stale(). */
bool profile_advance(struct profile *profile);
void profile_clear(struct profile *profile);

const struct entry_details *entry_details(const struct profile_entry *entry);
/* As activity_verdict(). */
const char *entry_verdict(const struct profile_entry *entry, enum ranking_kind kind);

/* The span that has the source line of `span`: itself, or a program's nearest ancestor with one. */
record_ref profile_line_span(const struct profile *profile, uint32_t span);

/* NULL if no event has that name. */
const struct name_entry *profile_find_name(const struct profile *profile, const char *name,
                                           bool is_container);
