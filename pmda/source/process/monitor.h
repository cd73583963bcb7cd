/*
 * Watches the tree's processes. Each pass chooses, under the agent's lock, the processes that are
 * due; looks at them without it; and then takes in what it saw and writes their spans.
 * For the source's thread.
 */
#pragma once

#include "metrics/util/table.h"
#include "pmda/intake/sink.h"
#include "pmda/source/process/orphans.h"
#include "pmda/source/process/proc/lapse.h"
#include "pmda/source/process/profiler.h"
#include "pmda/source/process/request.h"
#include "pmda/source/process/tree.h"

/* What a look needs to know of a process, copied under the lock. */
struct due_process {
    struct process *process;
    bool is_exact;
    int64_t start, found_at;
};

struct monitor {
    struct sink *sink;
    struct process_tree tree;
    int epoll; /* readable when a pass is wanted early */
    int wake;  /* an eventfd in it */

    /* Private. */
    const char *rings;
    int buffers; /* an epoll of perf's, which is in `epoll` while `awaits_buffers` */
    bool awaits_buffers;
    struct table users;
    int64_t opened_at;
    struct lapse lapse; /* the latest; at first, all the time before it was opened */
    struct table told;  /* the users who have been told of it */
    bool has_started_job;
    ARRAY_OF(struct due_process) due;
    ARRAY_OF(struct process_sampler *) dormant;
    int64_t next_pass, next_check; /* the second, of the dormant */
    struct orphans orphans;
    struct profiler profiler;
};

/* It must not move afterwards. `rings` is the agent's directory, and must outlive it. */
void monitor_open(struct monitor *monitor, struct sink *sink, const char *rings);
void monitor_close(struct monitor *monitor);

void monitor_take_request(struct monitor *monitor, const struct job_request *request);

/* Reports it as a loss to each user who had a process then, also of a script that shows later. */
void monitor_take_lapse(struct monitor *monitor, struct lapse lapse);

/* Before a sleep of that many ns. */
void monitor_plan_sleep(struct monitor *monitor, int64_t length);

/* Returns when the next pass is due, on the raw clock. With `flush`, 0 until all is written. */
int64_t monitor_pass(struct monitor *monitor, bool flush);
