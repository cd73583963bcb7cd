/*
 * The spans of this process's children, from fork to reaping, and the pipelines that they form.
 * children_reaped() may run in a signal handler; children_add() needs SIGCHLD to be blocked.
 */
#pragma once

#include "shell/common/span.h"

#include <sys/resource.h>
#include <sys/types.h>

/* Starts `span` as the child's, unless it `is_started`. A stage goes under its pipeline. */
void children_add(pid_t pid, struct shell_span *span, bool is_started, bool is_stage);

/* The pipeline, if any, has all its stages. */
void children_close_pipeline(void);

void children_reaped(pid_t pid, int wait_status, const struct rusage *usage);

/* Whether a command with this name_hash() has proved not to be a script, which saves a look. */
bool children_know_program(uint32_t hash);

/* In a new child, which has none of its own. */
void children_forget(void);

/* This process is ending, and will reap no more. */
void children_abandon(void);

/* `wait` is under way: notes what it names. With `for_any`, it has -n. */
void children_start_wait(bool for_any);

/* Ends that wait, and gives the ids of the jobs that it collected, or NULL if there was no wait. */
const char *children_finish_wait(void);
