#include "client/host/daemon.h"

#include "client/base/pcp.h"
#include "client/base/files.h"
#include "metrics/util/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum {
    REPORT_DESCRIPTOR = 3
};

#define STOP_TIMEOUT (20 * SECOND)

static bool names_variable(const char *const *settings, const char *variable)
{
    size_t length = strcspn(variable, "=");

    for (; settings && *settings; settings++)
        if (strcspn(*settings, "=") == length && !strncmp(*settings, variable, length))
            return true;
    return false;
}

/* The array is the caller's to free; the strings are borrowed. */
static const char **make_environment(const char *const *settings)
{
    /* What would trace, or load wrappers into, the tracing machinery itself. */
    static const char *const unwanted[] = {
        "BASH_ENV",     "LD_PRELOAD",  "WEAVE_DIR", "WEAVE_BASH_ENV",
        "WEAVE_SCRIPT", "WEAVE_RELAY", NULL};
    size_t count = 0, room = 1;

    for (char **variable = environ; *variable; variable++)
        room++;
    for (const char *const *setting = settings; setting && *setting; setting++)
        room++;
    const char **result = must_calloc(room, sizeof *result);
    for (char **variable = environ; *variable; variable++)
        if (!names_variable(settings, *variable) && !names_variable(unwanted, *variable))
            result[count++] = *variable;
    for (; settings && *settings; settings++)
        if (strchr(*settings, '='))
            result[count++] = *settings;
    return result;
}

static bool open_as(int descriptor, const char *path, int flags)
{
    int opened = open(path, flags, 0600);

    return opened == descriptor ||
           (opened >= 0 && dup2(opened, descriptor) >= 0 && close(opened) == 0);
}

static void close_from(int first)
{
    if (close_range(first, ~0U, 0) < 0)
        for (int descriptor = first; descriptor < 4096; descriptor++)
            close(descriptor);
}

/* A POSIX lock stays through exec, is not inherited by agents, and tells who holds it. */
static bool take_lock(const char *path)
{
    struct flock lock = {.l_type = F_WRLCK};
    int file = open(path, O_RDWR | O_CREAT, 0600);

    return file >= 0 && fcntl(file, F_SETLK, &lock) == 0;
}

/* Runs after fork(), perhaps in a program with threads, so it allocates nothing. */
static void become_daemon(const struct daemon_options *options, const char **environment,
                          pid_t parent)
{
    sigset_t none;

    setsid();
    umask(077);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (options->ends_with_caller && (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != parent))
        return;
    close_from(REPORT_DESCRIPTOR + 1);
    if (chdir(options->directory) == 0 && open_as(STDIN_FILENO, "/dev/null", O_RDONLY) &&
        open_as(STDOUT_FILENO, options->log, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND) &&
        dup2(STDOUT_FILENO, STDERR_FILENO) >= 0 && (!options->lock || take_lock(options->lock)))
        execve(options->arguments[0], (char *const *)options->arguments,
               (char *const *)environment);
}

pid_t daemon_start(const struct daemon_options *options, struct error *error)
{
    pid_t parent = getpid(), child = -1;
    int report[2], failure = 0;

    if (pipe2(report, O_CLOEXEC) < 0) {
        error_set(error, "cannot make a pipe: %s", strerror(errno));
        return -1;
    }
    const char **environment = make_environment(options->environment);
    if ((child = fork()) == 0) {
        if (report[1] != REPORT_DESCRIPTOR)
            dup3(report[1], REPORT_DESCRIPTOR, O_CLOEXEC);
        become_daemon(options, environment, parent);
        failure = errno;
        _exit(write(REPORT_DESCRIPTOR, &failure, sizeof failure) < 0 ? 126 : 127);
    }
    failure = child < 0 ? errno : 0;
    free(environment);
    close(report[1]);
    if (child > 0 && TEMP_FAILURE_RETRY(read(report[0], &failure, sizeof failure)) > 0)
        waitpid(child, NULL, 0);
    close(report[0]);
    if (failure == 0)
        return child;
    error_set(error, "cannot run %s: %s%s", options->arguments[0], strerror(failure),
              failure == ENOENT ? "; are PCP and Weave both installed?" : "");
    return -1;
}

bool daemon_run(const struct daemon_options *options, struct error *error)
{
    pid_t child = daemon_start(options, error);
    int status = 0;

    if (child < 0)
        return false;
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0 || status == 0)
        return true;
    char *log = must_format("%s/%s", options->directory, options->log);
    char *complaint = file_last_complaint(log);
    error_set(error, "%s%s", *complaint ? complaint : options->arguments[0],
              *complaint ? "" : " failed");
    free(complaint);
    free(log);
    return false;
}

bool daemon_has_ended(pid_t child)
{
    return waitpid(child, NULL, WNOHANG) != 0;
}

static bool lives_in_session(pid_t pid, pid_t session)
{
    struct proc_stat process;

    return getsid(pid) == session && proc_read_living(pid, &process);
}

void daemon_stop(pid_t leader)
{
    int64_t deadline = clock_read(CLOCK_MONOTONIC) + STOP_TIMEOUT;
    id_list children = {0};
    size_t count = 0;

    proc_list(&children, "/proc");
    for (size_t i = 0; i < children.count; i++)
        if (children.items[i] != leader && lives_in_session(children.items[i], leader))
            children.items[count++] = children.items[i];
    bool has_children = count > 0;
    kill(leader, SIGTERM);
    kill(-leader, SIGCONT);
    while (count > 0 || lives_in_session(leader, leader)) {
        while (count > 0 && !lives_in_session(children.items[count - 1], leader))
            count--;
        if (clock_read(CLOCK_MONOTONIC) > deadline)
            kill(-leader, SIGKILL);
        else if (has_children && count == 0)
            kill(leader, SIGTERM); /* pmcd sleeps a second between looks at its agents */
        sleep_for(MILLISECOND);
    }
    waitpid(leader, NULL, 0);
    free(children.items);
}
