/*
 * The command that `record` traces. It is forked before anything else happens, so that it has the
 * user's own environment, descriptors and signal settings, and is held until recording has begun.
 * From child_hold() on, the signals that ask a program to end are the child's. For the main thread.
 */
#pragma once

#include "metrics/util/base.h"

#include <signal.h>

struct child {
    pid_t pid; /* 0 once it has ended */
    int status;

    const char *name;
    int release, report;
    sigset_t signals;
    pid_t witness;
    int witness_input;
};

/* `settings` are NAME=VALUE, up to a NULL. */
bool child_hold(struct child *child, const char *const *arguments, char *const *settings,
                struct error *error);
/* If it cannot be run, it has ended as in a shell: with status 126 or 127. */
bool child_release(struct child *child, struct error *error);
/* Ends one that is still held. */
void child_cancel(struct child *child);

/* A signal that has come since the last call, or 0. */
int child_take_signal(struct child *child);

/* Passes signals on for up to `timeout`. Returns whether the child has ended. */
bool child_wait(struct child *child, int64_t timeout);

/* Dies of the signal that killed the child, or returns its status, or `own` if that is 0. */
int child_pass_on_status(const struct child *child, int own);
void die_of_signal(int number);
