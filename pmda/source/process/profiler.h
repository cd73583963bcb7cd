/*
 * Chooses the processes whose stacks are sampled, and hands the samples to their samplers. An event
 * that every child inherited would slow each fork, so a process is followed only once it has used
 * some CPU. For the source's thread, outside a batch.
 */
#pragma once

#include "metrics/util/table.h"
#include "pmda/source/process/sampler.h"

/* All zeros follows nobody. */
struct profiler {
    struct stack_sampler *stacks;
    struct table followed; /* samplers, by pid */
    int64_t lost, lost_at; /* for the caller to report and clear */
};

/* After a look at a process that perf may follow. */
void profiler_consider(struct profiler *profiler, struct process_sampler *sampler);
/* Call it after the looks of each pass. It lets go of the processes that have ended. */
void profiler_read(struct profiler *profiler, bool flush);
/* Leaves it all zeros. */
void profiler_close(struct profiler *profiler);
