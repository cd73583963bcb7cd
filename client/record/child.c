#include "client/record/child.h"

#include "client/base/pcp.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>

static const int passed_on[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};

static void run_when_released(const char *const *arguments, char *const *settings, int release,
                              int report)
{
    char go;

    for (; *settings; settings++)
        putenv(*settings);
    if (TEMP_FAILURE_RETRY(read(release, &go, 1)) != 1)
        _exit(EXIT_FAILURE);
    execvp(*arguments, (char *const *)arguments);
    int failure = errno;
    _exit(write(report, &failure, sizeof failure) > 0 && failure == ENOENT ? 127 : 126);
}

/* A reader of the command's output should see its end when the command closes it. */
static void give_up_streams(void)
{
    int null = open("/dev/null", O_RDWR);

    if (null < 0)
        return;
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    close(null);
}

static void forbid_core(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
}

/*
 * A signal to the whole process group reaches the command by itself, and must not come twice; but
 * nothing in a signal says how it was sent. So an idle cat(1) stays in the group, and dies of it.
 */
static void start_witness(struct child *child)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return;
    if ((child->witness = fork()) == 0) {
        forbid_core();
        for (size_t i = 0; i < COUNT_OF(passed_on); i++)
            signal(passed_on[i], SIG_DFL);
        sigprocmask(SIG_UNBLOCK, &child->signals, NULL);
        dup2(ends[0], STDIN_FILENO);
        close_range(STDERR_FILENO, ~0U, 0);
        execl("/bin/cat", "cat", NULL);
        _exit(EXIT_FAILURE);
    }
    close(ends[0]);
    if (child->witness > 0)
        child->witness_input = ends[1];
    else
        close(ends[1]);
}

/* Returns the signal that it died of, or 0. */
static int stop_witness(struct child *child)
{
    int status = 0;

    if (child->witness > 0) {
        close(child->witness_input);
        kill(child->witness, SIGCONT);
        waitpid(child->witness, &status, 0);
    }
    child->witness = 0;
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

bool child_hold(struct child *child, const char *const *arguments, char *const *settings,
                struct error *error)
{
    int release[2], report[2];
    sigset_t users_mask;

    *child = (struct child){.name = *arguments};
    sigemptyset(&child->signals);
    for (size_t i = 0; i < COUNT_OF(passed_on); i++) {
        struct sigaction action;
        sigaction(passed_on[i], NULL, &action);
        if (action.sa_handler != SIG_IGN) /* as under nohup(1) */
            sigaddset(&child->signals, passed_on[i]);
    }
    sigaddset(&child->signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child->signals, &users_mask);
    if (pipe2(release, O_CLOEXEC) < 0 || pipe2(report, O_CLOEXEC) < 0 || (child->pid = fork()) < 0)
        return error_set(error, "cannot start %s: %s", *arguments, strerror(errno));
    if (child->pid == 0) {
        close(release[1]);
        sigprocmask(SIG_SETMASK, &users_mask, NULL);
        run_when_released(arguments, settings, release[0], report[1]);
    }
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    close(release[0]);
    close(report[1]);
    child->release = release[1];
    child->report = report[0];
    give_up_streams();
    return true;
}

static void reap(struct child *child, int options)
{
    if (child->pid > 0 && waitpid(child->pid, &child->status, options) != 0) {
        child->pid = 0;
        stop_witness(child);
    }
}

bool child_release(struct child *child, struct error *error)
{
    int failure = 0;

    start_witness(child);
    if (write(child->release, "", 1) == 1 && read(child->report, &failure, sizeof failure) > 0)
        reap(child, 0);
    close(child->release);
    close(child->report);
    return !failure || error_set(error, "cannot run %s: %s", child->name, strerror(failure));
}

void child_cancel(struct child *child)
{
    close(child->release);
    close(child->report);
    reap(child, 0);
    if (!WIFSIGNALED(child->status))
        child->status = 0;
}

int child_take_signal(struct child *child)
{
    int number;

    while ((number = sigtimedwait(&child->signals, NULL, &(struct timespec){0})) == SIGCHLD)
        continue;
    return number > 0 ? number : 0;
}

bool child_wait(struct child *child, int64_t timeout)
{
    struct timespec limit = timespec_of(timeout);

    reap(child, WNOHANG);
    int number = child->pid ? sigtimedwait(&child->signals, NULL, &limit) : 0;
    if (number > 0 && number != SIGCHLD) {
        if (stop_witness(child) != number || getpgid(child->pid) != getpgrp())
            kill(child->pid, number);
        start_witness(child);
    }
    reap(child, WNOHANG);
    return child->pid == 0;
}

void die_of_signal(int number)
{
    sigset_t only;

    forbid_core();
    signal(number, SIG_DFL);
    sigemptyset(&only);
    sigaddset(&only, number);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
}

int child_pass_on_status(const struct child *child, int own)
{
    if (!WIFSIGNALED(child->status))
        return WEXITSTATUS(child->status) ? WEXITSTATUS(child->status) : own;
    die_of_signal(WTERMSIG(child->status));
    return 128 + WTERMSIG(child->status);
}
