/* Looks at one process and its threads through /proc, again and again. For the source's thread. */
#pragma once

#include "pmda/source/process/proc/shell_setup.h"
#include "pmda/source/process/usage.h"
#include "pmda/source/process/wait/explain.h"
#include "pmda/source/process/wait/starvation.h"
#include "pmda/source/process/wait/timeline.h"

#define LOOK_INTERVAL (10 * MILLISECOND)
#define STEADY_LOOK_INTERVAL (40 * MILLISECOND)

/* Steady processes fall due together, so that one pass serves them all. */
static inline int64_t next_on_grid(int64_t time, int64_t interval)
{
    return (time + LOOK_INTERVAL / 2) / interval * interval + interval;
}

/* What the samplers of one user's processes share. */
struct watched_user {
    uint32_t uid;
    const char *rings; /* the agent's directory */
    size_t samplers, descriptors, descriptors_max;
    bool has_met_limit;     /* set here, for the caller to clear */
    int64_t limit_reported; /* the caller's */
    struct explainer explainer;
    struct cpu_users cpu_users;
};

/* A thread other than the first, once it has ended. */
struct thread_life {
    int32_t tid;
    char name[COMM_LENGTH + 1];
    int64_t start, end, cpu, runnable;
};

/* The equal stacks of one thread during a stretch of time. */
struct stack_point {
    int32_t tid;
    int64_t time, cpu;
    char *stack;
    size_t function; /* where its last frame starts */
};

struct process_sampler {
    struct watched_user *user;
    int32_t pid;
    bool is_profiled; /* the profiler's */

    /* It is dormant, and needs no look, for as long as its CPU time stays at this; or -1. */
    int64_t dormant_cpu, dormant_until;

    /* As of the last look. */
    struct proc_stat stat;
    struct process_usage usage;
    int64_t
        program_peak; /* of the memory of the program that it runs now; not positive if unknown */
    int64_t start, due, last_look, previous_look, last_active;
    int64_t last_seen; /* when it was last known not to have ended */
    bool is_stopped;   /* see sampler_stop() */
    bool has_woken;    /* set by the caller, when `epoll` gives it */
    int64_t end;       /* when it was found to have ended, or 0 */
    bool has_status;
    int wait_status;

    /* For the caller to take and clear. */
    bool has_new_program, is_shell;
    enum shell_setup setup;
    char name[256], script[256];
    char *command; /* may be NULL */
    id_list children;
    wait_span_list waits;
    ARRAY_OF(struct thread_life) ended_threads;
    ARRAY_OF(struct stack_point) stacks;

    /* Private. */
    uint32_t gid;
    int pidfd, io;
    int stat_file; /* open only while it computes */
    int64_t peak_read, cpu_before_program;
    int64_t setup_in_doubt; /* until then, it is read again whenever it has run */
    int64_t last_change;    /* since then each thread has only slept, or only computed */
    struct thread_counters of_ended_threads;
    ARRAY_OF(struct thread_sampler *) threads; /* by tid */
};

/* NULL if the process has gone, or the pid is now that of one born after `born_by`. Of one that
 * /proc hides, only the end is seen. Waits count from `start` on. When the process ends, `epoll`
 * gives the sampler's address, once. */
struct process_sampler *sampler_new(struct watched_user *user, int32_t pid, int64_t start,
                                    int64_t born_by, int epoll);
void sampler_free(struct process_sampler *sampler);

void sampler_look(struct process_sampler *sampler, bool lists_children);

/* Of a dormant process, in the place of a look. False, and it is due, if it has run. */
bool sampler_is_still_dormant(struct process_sampler *sampler, int64_t time);

/* The process is known to have ended, and its pid may be another's. */
void sampler_end(struct process_sampler *sampler, int64_t time);
/* Ends every wait, and looks only for the end of the process from now on. */
void sampler_stop(struct process_sampler *sampler, int64_t time);
