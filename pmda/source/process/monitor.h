/*
 * Watches the tree's processes. Each pass chooses, under the agent's lock, the processes that are
 * due; looks at them without it; and then takes in what it saw and writes their spans.
 * For the source's thread.
 */
#pragma once

#include "metrics/util/table.h"
#include "pmda/intake/sink.h"
#include "pmda/source/process/job.h"

struct monitor {
    struct sink *sink;
    struct process_tree tree;
    int epoll; /* readable when a pass is wanted early */
    int wake;  /* an eventfd in it */

    /* Private. */
    struct table users;
    ARRAY_OF(struct process *) due;
    struct process *adopting; /* a job whose orphans go to `subreaper` */
    int32_t subreaper;
    struct table bystanders; /* the subreaper's other children */
};

/* It must not move afterwards. */
void monitor_open(struct monitor *monitor, struct sink *sink);
void monitor_close(struct monitor *monitor);

void monitor_take_request(struct monitor *monitor, const struct job_request *request);

/* Returns when the next pass is due, on the raw clock. With `flush`, 0 until all is written. */
int64_t monitor_pass(struct monitor *monitor, bool flush);
