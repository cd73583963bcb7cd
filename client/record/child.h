/*
 * The command that `record` traces. It is forked before anything else happens, so that it has the
 * user's own environment, descriptors and signal settings, and is held until recording has begun.
 * From child_hold() on, the signals that would end a program are the child's. For the main thread.
 */
#pragma once

#include "metrics/util/text.h"

#include <signal.h>
#include <sys/resource.h>

struct recorded_command {
    pid_t pid; /* 0 once it has ended */
    int status;
    struct rusage usage;
    int64_t raw_start, raw_end; /* on CLOCK_MONOTONIC_RAW */
    bool is_held;

    const char *name;
    int release, report;
    sigset_t signals; /* those that are heeded */
    int signal_descriptor;
    pid_t detector; /* of signals to the whole process group */
    int detector_input;
    bool group_was_signalled;
    pid_t parent; /* ours */
    int64_t started;
    int64_t ended_at;
};

/* `settings` are NAME=VALUE, up to a NULL; or NULL. */
bool child_hold(struct recorded_command *child, const char *const *arguments, char *const *settings,
                struct error *error);
/* It gets the settings only if it is traced. If it cannot be run, it has ended as in a shell: with
 * status 126 or 127. */
bool child_release(struct recorded_command *child, bool is_traced, struct error *error);
/* Ends one that is still held. */
void child_cancel(struct recorded_command *child);

/* A signal that has come since the last call, or 0. */
int child_take_signal(struct recorded_command *child);

/* Waits a moment, or until `descriptor` is readable or something happens to the child. Passes
 * signals on, and stops for as long as the child is stopped where a shell would want to know. */
void child_wait(struct recorded_command *child, int descriptor);
/* Collects the ended processes that we have adopted. */
void child_reap_orphans(const struct recorded_command *child, pid_t pmcd);
/* Whether it has ended. After a signal to the whole group, the processes that it leaves behind get
 * some seconds to end too, since their traps may be running. */
bool child_has_finished(const struct recorded_command *child);

/* Dies of the signal that killed the child, or returns its status, or `own` if that is 0. */
int child_pass_on_status(const struct recorded_command *child, int own);
void die_of_signal(int number);
