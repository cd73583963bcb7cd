/*
 * This process as it forks, execs and exits. Each process keeps its own open commands; the span of
 * a forked child is started and ended by its parent (children.h), which alone sees a real status.
 */
#pragma once

#include "shell/builtin/environment.h"

#include <sys/types.h>

enum fork_purpose {
    FORK_PROGRAM,          /* to exec the current command */
    FORK_BEFORE_EXPANSION, /* the current command is a pipeline's stage or a background job */
    FORK_SUBSHELL,
    FORK_SUBSTITUTION,
};

/* `text` is a subshell's. */
void processes_before_fork(enum fork_purpose purpose, const char *text, bool is_piped);
void processes_in_child(void);
void processes_forked(pid_t child, bool is_stage);

/* Whether the program should get `traced` in place of `original`, which may be NULL. */
bool processes_before_exec(const char *path, char *const arguments[], char *const original[],
                           struct exec_environment *traced);
/* `is_script`: it has no #! line, so this process will now read it. */
void processes_exec_failed(const char *path, bool is_script);
void processes_exit(int status, int signal);
