/* One run as a report sees it: its spans, counters and losses, and then its profile. No I/O. */
#pragma once

#include "client/analysis/profile.h"
#include "client/analysis/runs.h"
#include "client/report/log_lines.h"
#include "client/trace/script.h"

struct peak_memory {
    uint32_t span;
    int64_t bytes;      /* 0 unless it stands out */
    bool may_be_childs; /* the figure covers programs below it, and none is known to have it */
};

struct profiled_run {
    struct store *store; /* which has the hosts' names */
    struct profile profile;
    struct loss_total lost;
    struct time_range range; /* of the run; if there are several, of all spans */
    bool has_log_lines;
    struct cause_logs logs; /* for whoever reads the sources to fill, by run_add_log_line() */

    /* Of the run that the causes explain. The rankings cover any others too. */
    const struct run_summary *summary; /* NULL if there are no spans */
    uint32_t root;                     /* the span that gave it its status */
    size_t host_count;
    bool has_other_runs;
    int64_t usual; /* the median length of the sound runs of its name, if there are others */
    struct peak_memory peak;

    /* Private. */
    struct run_list roots;
    struct usage_log usage;
    struct breakdown **breakdowns;
    bool has_states;
    struct host_scope *hosts;
};

struct profiled_run *run_new(size_t host_count);
void run_free(struct profiled_run *run);

/* Call it once for each host. It copies the name. */
void run_name_host(struct profiled_run *run, size_t host, const char *name);
void run_add(struct profiled_run *run, const struct feed_item *item);
/* Makes the profile. Call it once, after the last item. */
void run_finish(struct profiled_run *run);
/* The part of `window` in which log lines may matter. */
struct time_range run_logged_range(const struct profiled_run *run, struct time_range window);
/* After run_finish(), since only then is it known which lines matter. */
void run_add_log_line(struct profiled_run *run, size_t host, const struct event *event);

/* The child that took over the span's process for most of its time, as after an exec; or NO_SPAN.
 * The figures and stacks of a process are with its first span. */
uint32_t span_successor(const struct tree *tree, uint32_t span);

/* A span as a report names it. The texts may be empty. */
struct subject {
    struct text host;
    struct text name;      /* the span's own */
    struct text real_name; /* see span_real_name() */
    struct text command, program;
    struct text file; /* with `line`: the nearest source line above it */
    int32_t line;
};

struct subject subject_of(const struct store *store, record_ref ref, record_ref line_span);
struct subject subject_of_entry(const struct profiled_run *run, const struct profile_entry *entry);
struct subject subject_of_span(const struct profiled_run *run, uint32_t span);
