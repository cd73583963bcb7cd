/*
 * Every fork, exec and exit of some processes and their descendants, from perf_event_open().
 * One thread at a time. Reading is from memory, and never blocks.
 */
#pragma once

#include "metrics/util/array.h"
#include "metrics/util/merge.h"

enum task_change {
    TASK_FORK,   /* `pid` has started the process `child` */
    TASK_THREAD, /* it has started a thread */
    TASK_EXEC,   /* `text` is the program's name, cut short */
    TASK_MAP,    /* `text` is the path of code that it has mapped; the first is the executable */
    TASK_CPU,    /* a thread that is ending used `amount` ns on one CPU */
    TASK_EXIT,   /* one of its threads has ended, or it may be followed no further */
    TASK_LOST,   /* `amount` records */
};

struct task_record {
    enum task_change change;
    int64_t time, amount;
    int32_t pid, child;
    const char *text;
};

/* All zeros follows nobody. */
struct task_tracer {
    ARRAY_OF(struct perf_buffer) buffers; /* by CPU */
    ARRAY_OF(int) events;
    struct merge merge;
};

/* Follows one thread, and all that it starts from now on. A buffer that is half full makes `epoll`
 * readable. False, with errno, if the kernel refuses. */
bool task_tracer_follow(struct task_tracer *tracer, int32_t tid, int epoll);

/* Gives all that happened up to `until`, in order of time. */
void task_tracer_read(struct task_tracer *tracer, int64_t until,
                      void (*take)(void *context, const struct task_record *record), void *context);

/* Leaves it all zeros. */
void task_tracer_close(struct task_tracer *tracer);
