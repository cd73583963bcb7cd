/* One run as a report sees it: its spans, counters and losses, and then its profile. No I/O. */
#pragma once

#include "client/analysis/profile.h"
#include "client/trace/losses.h"
#include "client/trace/script.h"

struct profiled_run {
    struct store *store; /* which has the hosts' names */
    struct profile profile;
    struct loss_total lost;

    /* Private. */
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

/* What is printed of an entry's example. */
struct run_example {
    const char *host;
    struct event event;
    struct script_span script;
    struct text real_name;
    struct text file_name; /* without its directories, which differ between hosts and runs */
};

struct run_example run_example_of(const struct profiled_run *run,
                                  const struct profile_entry *entry);
