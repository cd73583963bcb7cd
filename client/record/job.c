#include "client/record/job.h"

#include "client/base/pcp.h"
#include "metrics/event/event.h"
#include "metrics/util/format.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/syscall.h>

#define WATCH_TIMEOUT (30 * SECOND)

enum {
    LOOK_PERIOD_MS = 100
};

char *job_begin_trace(struct watched_job *job, const char *command)
{
    const char *slash = strrchr(command, '/');
    char text[EMIT_TRACEPARENT_SIZE];
    struct traceparent fresh = {0};

    job->name = slash ? slash + 1 : command;
    while (!fresh.span)
        TEMP_FAILURE_RETRY(getrandom(&fresh, sizeof fresh, 0));
    job->root = fresh;
    job->root.flags = TRACE_IS_SAMPLED;
    if (traceparent_read(getenv("TRACEPARENT"), &job->root))
        job->parent = job->root.span;
    job->root.span = fresh.span;
    traceparent_write(text, &job->root);
    return must_format("TRACEPARENT=%s", text);
}

bool job_open(struct watched_job *job, pid_t pid, struct error *error)
{
    if ((job->pidfd = (int)syscall(SYS_pidfd_open, pid, 0)) < 0)
        return error_set(error, "-p %d: %s", pid,
                         errno == ESRCH ? strerror(errno) : "that is a thread, not a process");
    return access(format_short("/proc/%d/fd", pid).text, R_OK) == 0 ||
           error_set(error, "-p %d: only its owner or root may watch that process", pid);
}

/* Frees `pattern`. With `level`, waits until the agent has acted on it, and gives its answer. */
static int request(const char *host, pid_t pid, char *pattern, char **level)
{
    int context = pmNewContext(PM_CONTEXT_HOST, host), code = context;
    char *whole = must_format("%s pid=%d", pattern, pid);

    if (code >= 0)
        code = pcp_store_string("weave.control.enable", whole);
    if (code >= 0 && level && (code = pcp_await_drain(WATCH_TIMEOUT)) >= 0)
        *level = pcp_fetch_string("weave.process.level");
    if (context >= 0)
        pmDestroyContext(context);
    free(whole);
    free(pattern);
    return code;
}

static char *describe_start(const struct watched_job *job)
{
    struct buffer pattern = {0};

    buffer_add_text(&pattern, TEXT("process:start "));
    buffer_add_hex(&pattern, job->root.trace, sizeof job->root.trace);
    buffer_format(&pattern, " %" PRIx64 " %" PRIx64 " %d %.*s", job->root.span, job->parent,
                  getpid(), TEXT_ARGS(text_cut(text_of(job->name), EVENT_NAME_MAX)));
    buffer_string(&pattern);
    return pattern.data;
}

bool job_watch(struct watched_job *job, const char *host, pid_t pid, struct error *error)
{
    char *level = NULL;
    int code = request(host, job->pid = pid,
                       job->name ? describe_start(job) : must_strdup("process:tree"), &level);

    /* Without perf, nothing else ties a daemon to the job once its parent has gone. */
    if (job->name && level && strcmp(level, "exact") != 0)
        prctl(PR_SET_CHILD_SUBREAPER, 1);
    free(level);
    return code >= 0 || error_set(error, "cannot watch processes: %s", PCP_ERROR(code));
}

static void send_exit(struct watched_job *job, const char *host)
{
    if (request(host, job->pid, must_strdup(job->exit), NULL) >= 0)
        job->pid = 0;
}

void job_tend(struct watched_job *job, const char *host, bool is_lost)
{
    /* The recording may end as soon as the agent is back, so the end is told of before that. */
    if (job->pid && *job->exit && (is_lost || job->agent_was_lost))
        send_exit(job, host);
    else if (job->pid && job->agent_was_lost && !is_lost)
        request(host, job->pid, must_strdup("process:tree again"), NULL);
    job->agent_was_lost = is_lost;
}

static int64_t nanoseconds_in(struct timeval time)
{
    return time.tv_sec * SECOND + time.tv_usec * MICROSECOND;
}

void job_report_exit(struct watched_job *job, const char *host,
                     const struct recorded_command *child)
{
    const struct rusage *usage = &child->usage;

    if (!job->pid || *job->exit)
        return;
    snprintf(job->exit, sizeof job->exit, "process:exit %d %" PRId64 " %" PRId64 " %ld %ld",
             child->status, child->raw_end,
             nanoseconds_in(usage->ru_utime) + nanoseconds_in(usage->ru_stime),
             usage->ru_maxrss * 1024, usage->ru_majflt);
    send_exit(job, host);
}

bool job_await_end(const struct watched_job *job, int descriptor)
{
    struct pollfd wakers[] = {{job->pidfd, POLLIN, 0}, {descriptor, POLLIN, 0}};

    return poll(wakers, COUNT_OF(wakers), LOOK_PERIOD_MS) > 0 && wakers[0].revents;
}
