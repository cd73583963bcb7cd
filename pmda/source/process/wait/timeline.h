/*
 * Turns looks at one thread into spans of waiting. Between two looks the scheduler's counters say
 * how long the thread was awake, which places a wait's ends better than the looks alone. No I/O.
 */
#pragma once

#include "metrics/util/array.h"
#include "pmda/source/process/wait/wait.h"

/* The scheduler's counters of a thread, at a time. */
struct thread_counters {
    int64_t time, cpu, runnable;
};

enum wait_ending {
    ENDING_UNKNOWN,
    ENDING_EXPIRED, /* it was one call, which lasted until its deadline */
    ENDING_EARLY,   /* a sleep whose last call had time left */
};

struct wait_span {
    struct wait wait;
    int64_t start, end; /* `end` is 0 while it runs */
    int64_t cpu, runnable;
    int64_t deadline;  /* of its last call, at the earliest; or 0 */
    bool may_be_older; /* the call began before the watching, and so may be due sooner */
    bool was_seen_twice;
    int64_t timers; /* how many deadlines it was seen with */
    enum wait_ending ending;
    bool was_announced; /* it has been given as running before */
    int32_t tid;
    char thread[16];
};

typedef ARRAY_OF(struct wait_span) wait_span_list;

/* Set `last`, and `open.tid`; the rest is zero. */
struct thread_timeline {
    struct thread_counters last;
    struct thread_counters window; /* where the stretch that may turn out starved began */
    bool is_open;
    struct wait_span open; /* the caller names the thread, and explains a starved wait */
};

/* `wait` is NULL if the thread is on a CPU or waiting for one. Adds the spans that have ended, and
 * the open one once it has lasted a while. */
void timeline_add_look(struct thread_timeline *timeline, struct thread_counters now,
                       const struct wait *wait, wait_span_list *spans);

/* The thread has ended, or is watched no longer. */
void timeline_finish(struct thread_timeline *timeline, int64_t time, wait_span_list *spans);
