/*
 * A critical section: work that the library does on the program's thread by calling the system.
 * No signal handler can interrupt it or jump out of it, and the program finds errno as it left it.
 */
#pragma once

#include <stdbool.h>

/* Any other model may call malloc on first use. */
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

/* What critical_end() puts back. */
struct critical {
    unsigned long signals[2];
    int error;
    bool was_critical, has_signals;
};

/* A marker that is hit meanwhile lies in a wrapper of a function that the library has called. It
 * must not wait for process_lock(), and is no loss to the program. */
extern THREAD_LOCAL bool thread_is_critical;

/* What a seccomp filter leaves to the library. It only ever rises. */
extern enum confinement {
    CONFINED_NOT,
    CONFINED_TO_MEMORY, /* no system calls, and so signals are not blocked either */
    CONFINED_TO_NOTHING /* nor clocks */
} confinement __attribute__((visibility("hidden")));

void critical_begin(struct critical *section);
void critical_end(const struct critical *section);
