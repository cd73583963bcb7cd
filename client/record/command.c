/* Records a command: a private host in a scratch directory, and a pmlogger on it. */
#include "client/record/record.h"

#include "client/base/complain.h"
#include "client/base/pcp.h"
#include "client/base/files.h"
#include "client/record/child.h"
#include "client/record/logger.h"
#include "client/record/setup.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>

#define CHECK_PERIOD SECOND
#define TIMEOUT (30 * SECOND)

struct session {
    const struct recording *recording;
    char *scratch, *rings;
    struct child child;
    struct private_host host;
    int context;
    struct logger logger;
    int abandoned_by; /* a signal that came before the command ran */
};

static bool check_name(const struct recording *recording, struct error *error)
{
    return archive_name_is_usable(recording->output, error) &&
           (recording->replaces || !archive_exists(recording->output) ||
            error_set(error, "the archive %s already exists; choose another name, or give --force",
                      recording->output));
}

static bool check_output(const struct recording *recording, struct error *error)
{
    const char *output = recording->output;
    char *copy = must_strdup(output);
    const char *parent = dirname(copy);
    struct stat status;
    bool ok = true;

    if (output[strlen(output) - 1] == '/' ||
        (stat(output, &status) == 0 && S_ISDIR(status.st_mode)))
        ok = error_set(error, "%s is a directory; give a name inside it, such as %s%sjob", output,
                       output, output[strlen(output) - 1] == '/' ? "" : "/");
    else if (!check_name(recording, error) || !directory_make(parent, error))
        ok = false;
    else if (access(parent, W_OK | X_OK) < 0)
        ok = error_set(error, "cannot write the archive %s: %s", output, strerror(errno));
    free(copy);
    return ok;
}

static bool has_directory(const char *path)
{
    char *copy = must_strdup(path);
    bool exists = access(dirname(copy), F_OK) == 0;

    free(copy);
    return exists;
}

/* One that is not there yet may be made by the command. */
static bool check_logs(struct string_list paths, struct error *error)
{
    struct stat status;

    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i];
        if (access(path, R_OK) < 0 && errno != ENOENT)
            return error_set(error, "--log: cannot read %s: %s", path, strerror(errno));
        if (!has_directory(path))
            return error_set(error, "--log: the directory of %s does not exist; make it first",
                             path);
        if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
            return error_set(error, "--log: %s is not a regular file", path);
    }
    return true;
}

static bool await_kernel(const struct recording *recording, struct error *error)
{
    int64_t deadline = clock_read(CLOCK_MONOTONIC) + TIMEOUT;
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
    else if (notice && *notice && !recording->quiet)
        command_warn("%s", notice);
    free(failure);
    free(notice);
    return ok;
}

/*
 * Root's command may go on as any user, so the rings are open to all who know their name. Only the
 * command's environment has it: the agent goes by a link in the host's directory, which is closed.
 */
static bool make_rings(struct session *session, struct error *error)
{
    uint64_t secret;

    if (getrandom(&secret, sizeof secret, 0) != sizeof secret)
        return error_set(error, "cannot get a random number: %s", strerror(errno));
    session->rings = must_format("%s/rings-%016" PRIx64, session->scratch, secret);
    if (mkdir(session->rings, 0700) < 0 || chmod(session->rings, 03733) < 0 ||
        (geteuid() == 0 && chmod(session->scratch, 0711) < 0))
        return error_set(error, "cannot make a directory in %s: %s", session->scratch,
                         strerror(errno));
    return true;
}

static bool start_host(struct session *session, struct error *error)
{
    char *directory = must_format("%s/host", session->scratch);
    struct buffer config = {0};

    setup_agent_config(session->recording, session->child.pid, &config);
    struct private_host_options options = {
        .config = buffer_text(&config), .rings = session->rings, .ends_with_caller = true};
    bool ok = private_host_start(&session->host, directory, &options, error);
    buffer_free(&config);
    free(directory);
    if (ok && (session->context = pmNewContext(PM_CONTEXT_HOST, session->host.address)) < 0)
        return error_set(error, "cannot connect to the private pmcd: %s",
                         PCP_ERROR(session->context));
    return ok && (session->recording->kernel_events.count == 0 ||
                  await_kernel(session->recording, error));
}

static void revive_agent(const struct session *session)
{
    int64_t agent;

    if (pcp_fetch_integer("weave.agent.pid", &agent) < 0)
        private_host_revive(&session->host);
}

static bool drain(struct session *session, struct error *error)
{
    int64_t deadline = clock_read(CLOCK_MONOTONIC) + TIMEOUT;
    int code;

    while ((code = pcp_store_u32("weave.control.flush", 1)) < 0 ||
           (code = pcp_await_drain(TIMEOUT)) < 0) {
        if (clock_read(CLOCK_MONOTONIC) > deadline || pmReconnectContext(session->context) < 0)
            return error_set(error, "the agent does not answer: %s", PCP_ERROR(code));
        revive_agent(session);
        sleep_for(CHECK_PERIOD / 10);
    }
    return logger_catch_up(&session->logger, error);
}

static void summarise(const struct recording *recording)
{
    int64_t lost = 0;

    for (size_t i = 0; i < recording->logs.count; i++) {
        const char *path = recording->logs.items[i];
        if (access(path, F_OK) < 0)
            command_warn("--log: there is no file %s%s", path,
                         strpbrk(path, "*?[") ? "; give each file, not a pattern" : "");
    }
    pcp_fetch_integer("weave.lost.total", &lost);
    if (lost > 0)
        command_warn("%" PRId64 " events were lost; the archive says when and why%s", lost,
                     recording->packed ? "" : ", and --packed keeps up with more");
    command_warn("wrote the archive %s; 'pmweave -a %s' shows it", recording->output,
                 recording->output);
}

/* Returns whether the recording is whole. The child has ended either way. */
static bool trace(struct session *session, struct error *error)
{
    const struct recording *recording = session->recording;

    if (!start_host(session, error)) {
        child_cancel(&session->child);
        return false;
    }
    if (recording->replaces)
        archive_remove(recording->output);
    bool has_run = logger_start(&session->logger, &session->host, recording, error) &&
                   !(session->abandoned_by = child_take_signal(&session->child));
    bool has_made_files = session->logger.pid > 0; /* else another may have taken the name */
    if (has_run)
        has_run = child_release(&session->child, error);
    else
        child_cancel(&session->child);
    while (has_run && !child_wait(&session->child, CHECK_PERIOD))
        revive_agent(session);

    bool ok = has_run && (drain(session, error) ||
                          error_set(error, "the archive %s may lack the last events: %s",
                                    recording->output, error->message));
    logger_stop(&session->logger);
    if (!has_run && has_made_files)
        archive_remove(recording->output);
    if (ok && !recording->quiet)
        summarise(recording);
    return ok;
}

static void free_settings(char **settings)
{
    for (char **setting = settings; setting && *setting; setting++)
        free(*setting);
    free(settings);
}

int record_command(const struct recording *recording)
{
    struct session session = {.recording = recording, .context = -1};
    struct error error;

    if (!check_logs(recording->logs, &error) || !check_output(recording, &error) ||
        !(session.scratch = directory_make_scratch(&error)))
        return command_fail("%s", error.message);
    bool has_rings = make_rings(&session, &error);
    char **settings = has_rings ? setup_environment(recording, session.rings, &error) : NULL;
    bool is_misused = has_rings && !settings;
    bool ok = settings && child_hold(&session.child, recording->command, settings, &error) &&
              trace(&session, &error);

    if (session.context >= 0)
        pmDestroyContext(session.context);
    if (session.host.directory) {
        private_host_stop(&session.host);
        private_host_free(&session.host);
    }
    directory_remove(session.scratch);
    free_settings(settings);
    free(session.rings);
    free(session.scratch);

    if (session.abandoned_by)
        die_of_signal(session.abandoned_by);
    if (is_misused)
        return command_misuse("%s", error.message);
    if (!ok)
        command_warn("%s", error.message);
    return child_pass_on_status(&session.child, ok ? EXIT_OK : EXIT_FAILED);
}
