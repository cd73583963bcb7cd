#include "shell/builtin/hooks.h"

#include "shell/builtin/children.h"
#include "shell/builtin/commands.h"
#include "shell/builtin/hot.h"
#include "shell/builtin/imports.h"
#include "shell/builtin/processes.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "shell/builtin/bash.h"

/* Where bash copies the text of a simple command, of (( )) and of [[ ]], in the probe's order.
 * It also copies the heads of `for` and `case`, which are not commands. */
#define PROBE "\\builtin :; ((1)); [[ 1 ]]"
enum {
    COMMAND_SITES = 3
};

enum frame_tag {
    TAG_COMMAND = 1 << 0,
    TAG_LIST = 1 << 1,
    TAG_STRING = 1 << 2,
    ALL_TAGS = TAG_COMMAND | TAG_LIST | TAG_STRING,
};

static struct {
    enum {
        IDLE,
        PROBING,
        READY,
        BUSY /* in the tracer, whose own calls to bash mean nothing */
    } state;
    int *error; /* errno, which a forked child would take a page fault to find */
    const void *sites[COMMAND_SITES];
    int site_count, tags_seen;

    bool expanding;                  /* a simple command's words */
    const void *expansion_of_parent; /* what a substitution inherits */
    enum fork_purpose next_fork;     /* judged by what bash did last */
    bool has_new_pipe;               /* since the last fork or command */
    bool forked_for_command;         /* which the parent has noticed already */
    pid_t new_child;                 /* forked, but not yet in bash's table of jobs */
    void (*after_builtin)(void);
} hooks HOT;

/* A DEBUG trap runs between a command's announcement and the command, and is not traced. */
static bool enter(void)
{
    if (hooks.state != READY || running_trap == DEBUG_TRAP + 1)
        return false;
    hooks.state = BUSY;
    return true;
}

#define TELL(call) \
    do { \
        if (enter()) { \
            int saved_errno = *hooks.error; \
            call; \
            *hooks.error = saved_errno; \
            hooks.state = READY; \
        } \
    } while (0)

static void text_copied(const void *site)
{
    if (hooks.state == PROBING) {
        if (hooks.site_count < COMMAND_SITES)
            hooks.sites[hooks.site_count] = site;
        hooks.site_count++;
    } else if (site == hooks.sites[0] || site == hooks.sites[1] || site == hooks.sites[2]) {
        hooks.has_new_pipe = false;
        TELL(commands_announce(the_printed_command));
    }
}

/* A trap's commands leave BASH_COMMAND alone, so they show only when they are expanded or forked.
 */
static void notice_command_in_trap(void)
{
    if (running_trap && the_printed_command && !hooks.forked_for_command)
        TELL(commands_announce(the_printed_command));
    hooks.forked_for_command = false;
}

static bool is_expanding(void)
{
    return current_fds_to_close && current_fds_to_close != hooks.expansion_of_parent;
}

static __attribute__((noinline)) size_t notable_strlen(const char *string, const void *site)
{
    if (string == the_printed_command)
        text_copied(site);
    if (is_expanding() != hooks.expanding) {
        hooks.expanding = !hooks.expanding;
        if (hooks.expanding) {
            notice_command_in_trap();
            TELL(commands_expanding());
        }
    }
    return strlen(string);
}

/* bash calls it dozens of times for each command, so the usual way saves no register. */
static size_t hooked_strlen(const char *string)
{
    if (hooks.state == BUSY)
        return strlen(string);
    hooks.next_fork = string == the_printed_command               ? FORK_SUBSHELL
                      : string == the_printed_command_except_trap ? FORK_BEFORE_EXPANSION
                                                                  : FORK_PROGRAM;
    if (string == the_printed_command || is_expanding() != hooks.expanding)
        return notable_strlen(string, __builtin_return_address(0));
    return strlen(string);
}

/* Compares `name` with itself. */
static __attribute__((noinline)) int frame_dropped(const char *name)
{
    enum frame_tag tag = strcmp(name, "simple-command") == 0    ? TAG_COMMAND
                         : strcmp(name, "execute-command") == 0 ? TAG_LIST
                         : strcmp(name, "pe_dispose") == 0      ? TAG_STRING
                                                                : 0;

    if (!tag && strcmp(name, "lastpipe-exec") == 0)
        children_close_pipeline();
    if (hooks.state == PROBING)
        hooks.tags_seen |= tag;
    else if (tag)
        TELL(commands_done(tag != TAG_COMMAND));
    if (tag == TAG_COMMAND && hooks.after_builtin) {
        void (*action)(void) = hooks.after_builtin;
        hooks.after_builtin = NULL;
        action();
    }
    return 0;
}

static int hooked_strcmp(const char *a, const char *b)
{
    return a == b ? frame_dropped(a) : strcmp(a, b);
}

static int hooked_pipe(int ends[2])
{
    if (ends != pgrp_pipe) {
        hooks.next_fork = FORK_SUBSTITUTION;
        hooks.has_new_pipe = true;
    }
    return pipe(ends);
}

static pid_t hooked_fork(void)
{
    enum fork_purpose purpose = hooks.next_fork;

    if (purpose == FORK_BEFORE_EXPANSION)
        notice_command_in_trap();
    TELL(processes_before_fork(purpose, the_printed_command, hooks.has_new_pipe));
    hooks.has_new_pipe = false;
    pid_t child = fork();
    if (child > 0) {
        hooks.new_child = child;
    } else if (child == 0) {
        hooks.expanding = false;
        hooks.forked_for_command = purpose == FORK_BEFORE_EXPANSION;
        hooks.expansion_of_parent = current_fds_to_close;
        if (running_trap == DEBUG_TRAP + 1)
            hooks.state = IDLE;
        TELL(processes_in_child());
    }
    return child;
}

/*
 * bash unblocks signals once it has entered a child in its tables, which is the last moment before
 * the child can be reaped. SIGCHLD stays blocked while the rest of a pipeline is to come.
 */
static int hooked_sigprocmask(int how, const sigset_t *set, sigset_t *before)
{
    if (hooks.new_child && how == SIG_SETMASK && set) {
        pid_t child = hooks.new_child;
        hooks.new_child = 0;
        TELL(processes_forked(child, sigismember(set, SIGCHLD) == 1));
    } else if (wait_intr_flag && !waiting_for_child && this_shell_builtin == wait_builtin) {
        TELL(commands_waiting());
    }
    return sigprocmask(how, set, before);
}

/* Often called from bash's handler of SIGCHLD, and so even while the tracer is busy. */
static pid_t hooked_waitpid(pid_t which, int *status, int options)
{
    struct rusage usage;
    pid_t child = wait4(which, status, options, &usage);

    if (child <= 0 || !status || !(WIFEXITED(*status) || WIFSIGNALED(*status)))
        return child;

    /* A trapped signal leaves `wait` by longjmp, which must not cut a record short. */
    sigset_t all, before;
    bool may_jump = wait_intr_flag;
    if (may_jump) {
        sigfillset(&all);
        sigprocmask(SIG_BLOCK, &all, &before);
    }
    children_reaped(child, *status, &usage);
    if (may_jump)
        sigprocmask(SIG_SETMASK, &before, NULL);
    return child;
}

static int hooked_execve(const char *path, char *const arguments[], char *const environment[])
{
    struct exec_environment traced;
    bool is_traced = false;

    /* `exec -c` asks for an empty environment, and gets one. */
    TELL(is_traced = processes_before_exec(
             path, arguments, environment == export_env ? environment : NULL, &traced));
    if (!is_traced || (execve(path, arguments, traced.entries) < 0 && errno == E2BIG))
        execve(path, arguments, environment);
    TELL(processes_exec_failed(path, errno == ENOEXEC));
    return -1;
}

static void hooked_exit(int status)
{
    TELL(processes_exit(status & 0xff, 0));
    exit(status);
}

static bool would_be_fatal(int signal)
{
    struct sigaction action;
    sigset_t blocked;

    switch (signal) {
    case 0:
    case SIGCHLD:
    case SIGCONT:
    case SIGSTOP:
    case SIGTSTP:
    case SIGTTIN:
    case SIGTTOU:
    case SIGURG:
    case SIGWINCH:
    case SIGKILL: /* leaves spans unfinished, whoever sends it */
        return false;
    default:
        return sigaction(signal, NULL, &action) == 0 && action.sa_handler == SIG_DFL &&
               sigprocmask(SIG_BLOCK, NULL, &blocked) == 0 && !sigismember(&blocked, signal);
    }
}

/* When bash has caught a signal and tidied up, it sends it to itself again. The first process of a
 * container survives that. */
static int hooked_kill(pid_t process, int signal)
{
    if (process == getpid() && process != 1 && would_be_fatal(signal))
        TELL(processes_exit(128 + signal, signal));
    return kill(process, signal);
}

static struct sigaction bash_bus_action;

static void on_bus_error(int signal, siginfo_t *info, void *context)
{
    if (info->si_code <= 0 || !emit_absorb_fault(info->si_addr))
        bash_bus_action.sa_sigaction(signal, info, context);
}

/* For an EXIT trap bash catches SIGBUS, and would then die of a ring that has been truncated. */
static int hooked_sigaction(int signal, const struct sigaction *action, struct sigaction *before)
{
    if (signal != SIGBUS)
        return sigaction(signal, action, before);

    struct sigaction ours, earlier = bash_bus_action;
    if (action && action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN) {
        ours = bash_bus_action = *action;
        ours.sa_sigaction = on_bus_error;
        ours.sa_flags |= SA_SIGINFO;
        action = &ours;
    }
    int result = sigaction(signal, action, before);
    if (result == 0 && before && before->sa_sigaction == on_bus_error)
        *before = earlier;
    return result;
}

/* The script must not see the probe in its xtrace or its DEBUG trap. $?, $_ and PIPESTATUS are
 * about to be set by the builtin's own end. */
static bool probe(void)
{
    int xtrace = echo_command_at_execute, verbose = echo_input_at_read, trap = running_trap;
    char *debug_trap = trap_list[DEBUG_TRAP];

    echo_command_at_execute = echo_input_at_read = running_trap = 0;
    trap_list[DEBUG_TRAP] = (char *)initialize_traps; /* bash's mark for a trap not to be run */
    hooks.state = PROBING;
    parse_and_execute(savestring(PROBE), "pcp_trace",
                      SEVAL_NONINT | SEVAL_NOHIST | SEVAL_NOOPTIMIZE);
    trap_list[DEBUG_TRAP] = debug_trap;
    echo_command_at_execute = xtrace;
    echo_input_at_read = verbose;
    running_trap = trap;
    return hooks.site_count == COMMAND_SITES && hooks.tags_seen == ALL_TAGS;
}

bool hooks_install(void)
{
    static const struct libc_import imports[] = {
        {"strlen", hooked_strlen},   {"strcmp", hooked_strcmp},
        {"pipe", hooked_pipe},       {"fork", hooked_fork},
        {"waitpid", hooked_waitpid}, {"sigprocmask", hooked_sigprocmask},
        {"execve", hooked_execve},   {"exit", hooked_exit},
        {"kill", hooked_kill},       {"sigaction", hooked_sigaction},
    };
    static bool is_tried;

    hooks.error = &errno;
    if (!is_tried && imports_redirect(imports, sizeof imports / sizeof *imports))
        hooks.state = probe() ? READY : IDLE;
    is_tried = true;
    return hooks.state == READY;
}

void hooks_after_builtin(void (*action)(void))
{
    hooks.after_builtin = action;
}
