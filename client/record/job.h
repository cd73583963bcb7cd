/* Has the private host's agent watch the processes of the recorded job. For the main thread. */
#pragma once

#include "client/record/child.h"
#include "metrics/event/traceparent.h"

/* All zeros is not watched. */
struct watched_job {
    pid_t pid;        /* while it is watched */
    int pidfd;        /* of a process that was running already */
    const char *name; /* of a command */
    struct traceparent root;
    uint64_t parent; /* of the root span, from our own TRACEPARENT */
    bool agent_was_lost;
    char exit[128]; /* the request that tells of its end, for an agent that comes later */
};

/* For a command that is yet to run. Returns its TRACEPARENT=..., for the caller to free. */
char *job_begin_trace(struct watched_job *job, const char *command);
/* For a process that is running. */
bool job_open(struct watched_job *job, pid_t pid, struct error *error);

/* Returns once it is watched. */
bool job_watch(struct watched_job *job, const char *host, pid_t pid, struct error *error);
/* Call it several times a second. It tells an agent that has been restarted of the job. */
void job_tend(struct watched_job *job, const char *host, bool is_lost);

/* Of a command that has ended: passes on what wait4() gave, once. */
void job_report_exit(struct watched_job *job, const char *host,
                     const struct recorded_command *child);
/* Of a running process: waits a moment, or until `descriptor` is readable. True once it has ended.
 */
bool job_await_end(const struct watched_job *job, int descriptor);
