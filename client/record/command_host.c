#include "client/record/command_host.h"

#include "client/base/complain.h"
#include "client/base/files.h"
#include "client/base/pcp.h"
#include "metrics/util/procfs.h"
#include "client/record/counters.h"
#include "client/record/setup.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define KERNEL_TIMEOUT (30 * SECOND)
/* pmcd restarts an agent by itself, but only once a minute. */
#define RESTART_DELAY_FIRST SECOND
#define RESTART_DELAY_MAX (30 * SECOND)
#define REMOVAL_QUIET (500 * MILLISECOND)

static bool make_own_directory(const char *path, mode_t mode, struct error *error)
{
    struct stat status;

    if (mkdir(path, 0700) < 0 && errno != EEXIST)
        return error_set(error, "cannot make %s: %s", path, strerror(errno));
    return (lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
            chmod(path, mode) == 0) ||
           error_set(error, "%s is no longer our directory", path);
}

/*
 * The command may go on as any user, so the rings are open to all who know their name. Only the
 * command's environment has it: the agent goes by a link in the host's directory, which is closed.
 */
static bool make_directories(const struct command_host *own, struct error *error)
{
    char *host = must_format("%s/host", own->scratch), *link = must_format("%s/rings", host);
    bool ok = make_own_directory(own->scratch, 0711, error) &&
              make_own_directory(own->rings, 03733, error) && make_own_directory(host, 0700, error);

    if (ok && !file_is_same(link, own->rings)) {
        directory_remove(link);
        ok = symlink(own->rings, link) == 0 ||
             error_set(error, "cannot make %s: %s", link, strerror(errno));
    }
    free(link);
    free(host);
    return ok;
}

bool command_host_prepare(struct command_host *own, struct error *error)
{
    uint64_t secret;

    if (getrandom(&secret, sizeof secret, 0) != sizeof secret)
        return error_set(error, "cannot get a random number: %s", strerror(errno));
    if (!(own->scratch = directory_make_scratch(error)))
        return false;
    own->rings = must_format("%s/rings-%016" PRIx64, own->scratch, secret);
    return make_directories(own, error);
}

static bool start_pmcd(struct command_host *own, struct error *error)
{
    char *directory = must_format("%s/host", own->scratch);
    struct private_host_options options = {.config = buffer_text(&own->config),
                                           .ends_with_caller = true};
    bool ok = private_host_start(&own->host, directory, &options, error);

    free(directory);
    return ok;
}

static void stop_pmcd(struct command_host *own)
{
    if (own->host.directory) {
        private_host_stop(&own->host);
        private_host_free(&own->host);
    }
}

static bool await_kernel(bool is_quiet, struct error *error)
{
    int64_t deadline = clock_read(CLOCK_MONOTONIC) + KERNEL_TIMEOUT;
    bool is_tracing = false;

    for (bool is_settled = false; !is_settled && clock_read(CLOCK_MONOTONIC) < deadline;) {
        char *state = pcp_fetch_string("weave.kernel.state");
        is_tracing = state && !strcmp(state, "tracing");
        is_settled = !state || is_tracing || !strcmp(state, "failed");
        free(state);
        sleep_for(2 * MILLISECOND);
    }
    char *failure = pcp_fetch_string("weave.kernel.error");
    char *notice = pcp_fetch_string("weave.kernel.notice");
    bool ok = is_tracing && !(failure && *failure);
    if (!ok)
        error_set(error, "-k: %s", failure && *failure ? failure : "kernel tracing did not start");
    else if (notice && *notice && !is_quiet)
        command_warn("%s", notice);
    free(failure);
    free(notice);
    return ok;
}

static bool has_metrics(struct string_list names, struct error *error)
{
    pmid_list found = {0};
    bool ok = true;

    for (size_t i = 0; ok && i < names.count; i++) {
        found.count = 0;
        counters_look_up(names.items[i], &found);
        ok = found.count > 0 ||
             error_set(error, "-m: no metric %s; a private host has those of pmdalinux(1)",
                       names.items[i]);
    }
    free(found.items);
    return ok;
}

bool command_host_start(struct command_host *own, const struct record_options *options,
                        pid_t command, struct error *error)
{
    setup_agent_config(options, command, &own->config);
    if (!start_pmcd(own, error))
        return false;
    own->restart_delay = RESTART_DELAY_FIRST;
    int context = pmNewContext(PM_CONTEXT_HOST, own->host.address);
    if (context < 0)
        return error_set(error, "cannot connect to the private pmcd: %s", PCP_ERROR(context));
    bool ok = has_metrics(options->metrics, error) &&
              (options->kernel_events.count == 0 || await_kernel(options->quiet, error));
    pmDestroyContext(context);
    return ok;
}

/* Leaves it to be reaped. */
static bool tell_if_pmcd_has_ended(pid_t pmcd)
{
    siginfo_t end = {0};

    if (pmcd <= 0 || waitid(P_PID, pmcd, &end, WEXITED | WNOHANG | WNOWAIT) < 0 || !end.si_pid)
        return false;
    command_warn("the private pmcd %s %d; starting it again",
                 end.si_code == CLD_EXITED ? "has ended with status" : "was killed by signal",
                 end.si_status);
    return true;
}

/* Whether it has `top`, or a directory below that, open. */
static bool is_walking(pid_t pid, const char *top)
{
    id_list descriptors = {0};
    struct buffer link = {0};
    struct file_identity file;
    size_t length = strlen(top);
    bool found = false;

    proc_list(&descriptors, "/proc/%d/fd", pid);
    for (size_t i = 0; i < descriptors.count && !found; i++) {
        const char *path = proc_read_link(&link, "/proc/%d/fd/%d", pid, descriptors.items[i]);
        found = path && !strncmp(path, top, length) && (!path[length] || path[length] == '/') &&
                proc_identify(&file, "/proc/%d/fd/%d", pid, descriptors.items[i]) &&
                S_ISDIR(file.mode);
    }
    buffer_free(&link);
    free(descriptors.items);
    return found;
}

/* Whether the job may be removing the directory that holds ours. */
static bool job_is_walking(const struct command_host *own)
{
    char *parent = text_dup((struct text){own->scratch, strrchr(own->scratch, '/') - own->scratch});
    id_list tree = {0};
    bool found = false;

    proc_list_children(&tree, getpid(), 0);
    while (tree.count > 0 && !found) {
        pid_t pid = tree.items[--tree.count];
        if (pid == own->host.pmcd)
            continue;
        found = is_walking(pid, parent);
        proc_list_children(&tree, pid, 0);
    }
    free(tree.items);
    free(parent);
    return found;
}

static bool has_directories(const struct command_host *own)
{
    char *link = must_format("%s/host/rings", own->scratch);
    bool has = file_is_same(link, own->rings);

    free(link);
    return has;
}

static bool repair(struct command_host *own, bool is_lost, struct error *error)
{
    int64_t now = clock_read(CLOCK_MONOTONIC);

    if (!is_lost) {
        own->lost_since = now;
        own->restart_delay = RESTART_DELAY_FIRST;
    }
    /* A removal fails if anything is made while it is under way. */
    bool was_removed = !has_directories(own);
    if (!was_removed || !own->quiet_since || job_is_walking(own))
        own->quiet_since = was_removed ? now : 0;
    if (was_removed && now - own->quiet_since < REMOVAL_QUIET)
        return true;
    if (was_removed && !own->has_told_of_removal)
        command_warn("%s was removed; making it again", own->scratch);
    own->has_told_of_removal |= was_removed;
    if (!tell_if_pmcd_has_ended(own->host.pmcd) && now - own->lost_since <= own->restart_delay)
        return !was_removed || make_directories(own, error);
    stop_pmcd(own);
    bool ok = make_directories(own, error) && start_pmcd(own, error);
    own->lost_since = clock_read(CLOCK_MONOTONIC);
    own->restart_delay = min_i64(2 * own->restart_delay, RESTART_DELAY_MAX);
    return ok;
}

bool command_host_repair(struct command_host *own, bool is_lost)
{
    struct error error;

    if (!repair(own, is_lost, &error) && !own->has_told_of_failure) {
        command_warn("cannot restore tracing: %s; trying again", error.message);
        own->has_told_of_failure = true;
    }
    return own->host.pmcd > 0 || own->restart_delay <= 2 * RESTART_DELAY_FIRST;
}

void command_host_stop(struct command_host *own)
{
    stop_pmcd(own);
    if (own->scratch)
        directory_remove(own->scratch);
    buffer_free(&own->config);
    free(own->rings);
    free(own->scratch);
    *own = (struct command_host){0};
}
