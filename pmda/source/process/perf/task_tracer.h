/*
 * Every fork, exec and exit of some processes and their descendants, from perf_event_open().
 * One thread at a time. Reading is from memory, and never blocks.
 */
#pragma once

#include "pmda/source/process/perf/reader.h"

enum task_change {
    TASK_FORK,   /* `pid` has started the process `child` */
    TASK_THREAD, /* it has started a thread */
    TASK_EXEC,   /* `text` is the program's name, cut short */
    TASK_MAP,    /* `text` is the path of code that it has mapped; the first is the executable */
    TASK_CPU,    /* a thread that is ending used `amount` ns on one CPU */
    TASK_EXIT,   /* one of its threads has ended, or it may be followed no further */
    TASK_LOST,   /* `amount` records, or an unknown number if that is 0 */
};

struct task_record {
    enum task_change change;
    int64_t time, amount;
    int32_t pid, child;
    const char *text;
};

/* As perf_reader_follow(), with a reader that starts as all zeros. */
bool task_tracer_follow(struct perf_reader *tracer, int32_t tid, int epoll);

/* Gives all that happened up to `until`, in order of time. */
void task_tracer_read(struct perf_reader *tracer, int64_t until,
                      void (*take)(void *context, const struct task_record *record), void *context);
