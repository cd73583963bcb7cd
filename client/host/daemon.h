/* Runs PCP's programs apart from the user's terminal, signals and descriptors. */
#pragma once

#include "metrics/util/text.h"

#include <sys/types.h>

struct daemon_options {
    const char *const *arguments;   /* the first is the program's path; up to a NULL */
    const char *const *environment; /* NAME=VALUE to set and NAME to unset, up to a NULL; or NULL */
    const char *directory;          /* to run in; the paths below may be relative to it */
    const char *log;                /* receives its output */
    const char *lock;               /* or NULL: locked while it lives; see file_lock_holder() */
    bool ends_with_caller;          /* with the calling thread, that is */
};

/* Returns the child, which leads a session of its own, or -1. */
pid_t daemon_start(const struct daemon_options *options, struct error *error);

/* Runs it to its end. If it fails, `error` has the most telling line of its log. */
bool daemon_run(const struct daemon_options *options, struct error *error);

/* Whether the child has ended; if so it is reaped. */
bool daemon_has_ended(pid_t child);

/* Ends a daemon and its children, by force if they take long, and waits until they are gone. */
void daemon_stop(pid_t leader);
