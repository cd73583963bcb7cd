/* Puts a job in the tree, and has perf follow it. For the source's thread, outside a batch. */
#pragma once

#include "pmda/intake/sink.h"
#include "pmda/source/process/request.h"
#include "pmda/source/process/tree.h"

/* How long after a job's end its recorder may take to report it. */
#define REPORT_TIMEOUT (2 * SECOND)

/* Returns the job's first process, or NULL. `epoll` is as for task_tracer_follow(). */
struct process *job_take_request(struct process_tree *tree, struct sink *sink, int epoll,
                                 const struct job_request *request);
