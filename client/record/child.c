#include "client/record/child.h"

#include "client/base/pcp.h"
#include "metrics/util/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#define LOOK_PERIOD (100 * MILLISECOND)
#define ORPHAN_TIMEOUT (10 * SECOND)
#define REPEAT_PERIOD \
    SECOND /* a signal so soon after the end is the one that caused it, sent twice */

/* Those that can be caught, and that end a process by default. */
static sigset_t terminating_signals(void)
{
    static const int others[] = {SIGKILL, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU,
                                 SIGCONT, SIGCHLD, SIGURG,  SIGWINCH};
    sigset_t set;

    sigfillset(&set);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        sigdelset(&set, others[i]);
    return set;
}

static void run_when_released(const char *const *arguments, char *const *settings, int release,
                              int report)
{
    bool is_traced;

    if (TEMP_FAILURE_RETRY(read(release, &is_traced, 1)) != 1)
        _exit(EXIT_FAILURE);
    for (; is_traced && settings && *settings; settings++)
        putenv(*settings);
    execvp(*arguments, (char *const *)arguments);
    int failure = errno;
    _exit(write(report, &failure, sizeof failure) > 0 && failure == ENOENT ? 127 : 126);
}

/* A POSIX lock lasts through exec but not through fork. So we must hold it for the command, and
 * closing any descriptor of its file would drop it. */
static bool has_posix_lock(int descriptor)
{
    struct flock lock = {.l_type = F_WRLCK};

    return fcntl(descriptor, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK && lock.l_pid > 0;
}

/* A pipe or a lock should end when the command closes it. Our own descriptors close on exec. */
static void give_up_descriptors(void)
{
    id_list all = {0};

    proc_list(&all, "/proc/self/fd");
    for (size_t i = 0; i < all.count; i++)
        if (all.items[i] > STDERR_FILENO && fcntl(all.items[i], F_GETFD) == 0 &&
            !has_posix_lock(all.items[i]))
            close(all.items[i]);
    free(all.items);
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
static void start_detector(struct recorded_command *child)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return;
    if ((child->detector = fork()) == 0) {
        forbid_core();
        for (int number = 1; number < NSIG; number++)
            signal(number, SIG_DFL);
        sigprocmask(SIG_UNBLOCK, &child->signals, NULL);
        dup2(ends[0], STDIN_FILENO);
        close_range(STDERR_FILENO, ~0U, 0);
        execle("/bin/cat", "cat", NULL, (char *[]){"WEAVE_RECORDER=1", NULL});
        _exit(EXIT_FAILURE);
    }
    close(ends[0]);
    if (child->detector > 0)
        child->detector_input = ends[1];
    else
        close(ends[1]);
}

/* Returns the signal that it died of, or 0. */
static int stop_detector(struct recorded_command *child)
{
    int status = 0;

    if (child->detector > 0) {
        close(child->detector_input);
        kill(child->detector, SIGCONT);
        waitpid(child->detector, &status, 0);
    }
    child->detector = 0;
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

bool child_hold(struct recorded_command *child, const char *const *arguments, char *const *settings,
                struct error *error)
{
    int release[2], report[2];
    sigset_t blocked = terminating_signals(), users_mask;

    *child = (struct recorded_command){.name = *arguments, .parent = getppid()};
    child->signals = blocked;
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            sigdelset(&child->signals, number); /* as under nohup(1) */
    }
    sigaddset(&child->signals, SIGCHLD);
    sigaddset(&blocked, SIGCHLD);
    sigprocmask(SIG_BLOCK, &blocked, &users_mask);
    if ((child->signal_descriptor = signalfd(-1, &child->signals, SFD_CLOEXEC | SFD_NONBLOCK)) <
            0 ||
        pipe2(release, O_CLOEXEC) < 0 || pipe2(report, O_CLOEXEC) < 0 || (child->pid = fork()) < 0)
        return error_set(error, "cannot start %s: %s", *arguments, strerror(errno));
    if (child->pid == 0) {
        close(release[1]);
        sigprocmask(SIG_SETMASK, &users_mask, NULL);
        run_when_released(arguments, settings, release[0], report[1]);
    }
    signal(SIGCHLD, SIG_DFL);
    close(release[0]);
    close(report[1]);
    struct proc_stat status = {0};
    proc_read_stat(child->pid, 0, &status);
    child->started = status.start_ticks;
    child->is_held = true;
    child->release = release[1];
    child->report = report[0];
    give_up_descriptors();
    return true;
}

/* A shell with job control sees only us stop. Whoever then resumes the command alone is found out
 * by a process that goes on running. */
static void stop_with_child(const struct recorded_command *child, int number)
{
    struct proc_stat status;
    pid_t self = getpid();

    if (getpgid(getppid()) == getpgrp() || getsid(getppid()) != getsid(0))
        return;
    pid_t watcher = fork();
    if (watcher == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (; getppid() == self; sleep_for(LOOK_PERIOD))
            if (!proc_read_living(child->pid, &status) || status.state != 'T')
                kill(self, SIGCONT);
        _exit(EXIT_SUCCESS);
    }
    if (watcher < 0)
        return;
    raise(number);
    kill(watcher, SIGKILL);
    waitpid(watcher, NULL, 0);
    /* If we alone were resumed, it is still stopped, and has no new stop to report. */
    siginfo_t again = {0};
    if (proc_read_living(child->pid, &status) && status.state == 'T' &&
        waitid(P_PID, child->pid, &again, WSTOPPED | WNOHANG | WNOWAIT) == 0 && !again.si_pid)
        kill(child->pid, SIGCONT);
}

static void reap(struct recorded_command *child, int options)
{
    if (child->pid <= 0 || wait4(child->pid, &child->status, options, &child->usage) == 0)
        return;
    if (WIFSTOPPED(child->status)) {
        stop_with_child(child, WSTOPSIG(child->status));
        return;
    }
    child->raw_end = clock_read(CLOCK_MONOTONIC_RAW);
    child->pid = 0;
    child->group_was_signalled |= stop_detector(child) != 0;
    child->ended_at = clock_read(CLOCK_MONOTONIC);
}

bool child_release(struct recorded_command *child, bool is_traced, struct error *error)
{
    int failure = 0;

    child->is_held = false;
    start_detector(child);
    child->raw_start = clock_read(CLOCK_MONOTONIC_RAW);
    if (write(child->release, &is_traced, 1) == 1 &&
        read(child->report, &failure, sizeof failure) > 0)
        reap(child, 0);
    close(child->release);
    close(child->report);
    return !failure || error_set(error, "cannot run %s: %s", child->name, strerror(failure));
}

void child_cancel(struct recorded_command *child)
{
    child->is_held = false;
    close(child->release);
    close(child->report);
    reap(child, 0);
    if (!WIFSIGNALED(child->status))
        child->status = 0;
}

/* Not one that our own work has caused, as by a write that failed. */
static bool is_from_outside(const struct signalfd_siginfo *received)
{
    return received->ssi_signo != SIGCHLD && (pid_t)received->ssi_pid != getpid() &&
           !(received->ssi_signo == SIGXCPU && received->ssi_code == SI_KERNEL);
}

int child_take_signal(struct recorded_command *child)
{
    struct signalfd_siginfo received;

    while (read(child->signal_descriptor, &received, sizeof received) == sizeof received)
        if (is_from_outside(&received) &&
            (child->pid || clock_read(CLOCK_MONOTONIC) - child->ended_at > REPEAT_PERIOD))
            return (int)received.ssi_signo;
    return 0;
}

void child_wait(struct recorded_command *child, int descriptor)
{
    struct pollfd wakers[] = {{child->signal_descriptor, POLLIN, 0}, {descriptor, POLLIN, 0}};

    poll(wakers, COUNT_OF(wakers), LOOK_PERIOD / MILLISECOND);
    for (int number; child->pid && (number = child_take_signal(child));) {
        bool has_it = stop_detector(child) == number;
        child->group_was_signalled |= has_it;
        if (!has_it || getpgid(child->pid) != getpgrp())
            kill(child->pid, number);
        start_detector(child);
    }
    reap(child, WNOHANG | WUNTRACED);
}

void child_reap_orphans(const struct recorded_command *child, pid_t pmcd)
{
    siginfo_t end = {0};

    while (waitid(P_ALL, 0, &end, WEXITED | WNOHANG | WNOWAIT) == 0 && end.si_pid &&
           end.si_pid != child->pid && end.si_pid != child->detector && end.si_pid != pmcd)
        waitpid(end.si_pid, NULL, 0);
}

/* The others in the group, such as the rest of a pipeline, are older or have our parent. */
static bool is_orphan_of(const struct recorded_command *child, pid_t pid)
{
    struct proc_stat process;

    return getpgid(pid) == getpgrp() && pid != getpid() && proc_read_living(pid, &process) &&
           process.start_ticks >= child->started && process.parent != child->parent &&
           (process.parent == 1 || process.parent == getpid() ||
            getpgid(process.parent) != process.group);
}

bool child_has_finished(const struct recorded_command *child)
{
    bool has_orphan = false;

    if (child->pid || !child->group_was_signalled ||
        clock_read(CLOCK_MONOTONIC) - child->ended_at > ORPHAN_TIMEOUT)
        return !child->pid;
    id_list all = {0};
    proc_list(&all, "/proc");
    for (size_t i = 0; i < all.count && !has_orphan; i++)
        has_orphan = is_orphan_of(child, all.items[i]);
    free(all.items);
    return !has_orphan;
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

int child_pass_on_status(const struct recorded_command *child, int own)
{
    if (!WIFSIGNALED(child->status))
        return WEXITSTATUS(child->status) ? WEXITSTATUS(child->status) : own;
    die_of_signal(WTERMSIG(child->status));
    return 128 + WTERMSIG(child->status);
}
