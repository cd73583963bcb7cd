/*
 * Turns what the hooks see into spans. Each process keeps its own open commands; the span of a
 * forked child is started and ended by its parent (children.h), which alone sees a real status.
 *
 * bash has one thread. Only children_reaped() may interrupt these, from a signal handler.
 */
#pragma once

#include "shell/builtin/environment.h"
#include "shell/common/call.h"

#include <sys/types.h>

/* What the script asks for. Without a ring directory nothing is recorded. */

void tracer_on(void);
void tracer_off(void);
void tracer_begin(const struct call *call);
void tracer_end(const struct call *call);
void tracer_mark(const struct call *call);
void tracer_value(const struct call *call);
/* False if there is no span to be the child of. */
bool tracer_context(struct context *context);
/* The next command is only how the current one gets its work done, and is no span of its own. */
void tracer_delegate(bool is_delegating);

/* What bash does. */

enum fork_purpose {
    FORK_PROGRAM,          /* to exec the current command */
    FORK_BEFORE_EXPANSION, /* the current command is a pipeline's stage or a background job */
    FORK_SUBSHELL,
    FORK_SUBSTITUTION,
};

void tracer_command(const char *text);
/* The current command's words are being expanded in this process. */
void tracer_expanding(void);
/* Whatever ran at this depth or deeper is over. */
void tracer_command_done(void);
void tracer_waiting(void);

/* `text` is a subshell's. */
void tracer_before_fork(enum fork_purpose purpose, const char *text);
void tracer_in_child(void);
void tracer_forked(pid_t child, bool is_stage);

/* Whether the program should get `traced` in place of `original`, which may be NULL. */
bool tracer_before_exec(const char *path, char *const arguments[], char *const original[],
                        struct environment *traced);
/* `is_script`: it has no #! line, so this process will now read it. */
void tracer_exec_failed(bool is_script);
void tracer_exit(int status, int signal);
