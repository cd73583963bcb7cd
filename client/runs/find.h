/* Finds the runs of live hosts or files, and narrows sources to one run. For the main thread. */
#pragma once

#include "client/analysis/runs.h"
#include "client/feed/types/options.h"

/* A live host, an archive or a foreign trace. */
struct run_source {
    char *host;
    char *path; /* as -a takes it; NULL for a live host */
    struct time_range range;
    bool is_unsynchronised;
};

/* All zeros is empty. */
struct found_runs {
    struct run_list list;                /* a run's `source` is a place in `sources` */
    ARRAY_OF(struct run_source) sources; /* by host, and then by time */
    struct error damage;                 /* the first that a file had, or "" */

    /* Private. */
    ARRAY_OF(struct run_holding) holdings;
    struct time_range window; /* if the sources had one */
};

/*
 * Lists the runs that meet the window, whatever the filter. Live hosts give their history. Returns
 * an exit status, having printed the cause of a failure; damage is for the caller to tell of. Free
 * `found` in any case.
 */
int runs_find(const struct feed_options *sources, struct found_runs *found);
void found_runs_free(struct found_runs *found);

/* All zeros is empty. */
struct run_scope {
    /* The run's files and its time within the sources' window. The filter passes its own events and
     * those of no trace, such as log lines, if the filter that was given does. */
    struct feed_options sources;

    /* Private. */
    ARRAY_OF(const char *) paths;
    char *filter, *start, *finish;
};

/* `scope` borrows from `found` and `sources`. */
void run_scope_init(struct run_scope *scope, const struct found_runs *found,
                    const struct run_summary *run, const struct feed_options *sources);
/* The same without the window, for a run that is compared with others. */
void run_scope_init_whole(struct run_scope *scope, const struct found_runs *found,
                          const struct run_summary *run, struct feed_options sources);
void run_scope_free(struct run_scope *scope);

/* What --run chose. All zeros is nothing. */
struct chosen_run {
    const struct run_summary *run;
    struct found_runs found;
    struct run_scope scope;
};

/* `choice` is as for run_list_choose(). Returns as runs_find() does. */
int run_choose(struct chosen_run *chosen, const struct feed_options *sources, const char *choice);
void chosen_run_free(struct chosen_run *chosen);
