/*
 * Work that the library does on the program's thread by calling the system. No signal handler can
 * interrupt it or jump out of it, and the program finds errno as it left it.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* Any other model may call malloc on first use. */
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

/* What aside_end() puts back. */
struct aside {
    sigset_t signals;
    int error;
    bool was_aside;
};

/* A marker that is hit meanwhile lies in a wrapper of a function that the library has called. It
 * must not wait for process_lock(), and is no loss to the program. */
extern THREAD_LOCAL bool thread_is_aside;

void aside_begin(struct aside *aside);
void aside_end(const struct aside *aside);
