/*
 * The spans that are open in this process: commands within commands, and those of pcp_trace begin.
 *
 * The innermost command's start is held back, since most commands end at once and need only one
 * record, and a program's span should carry the pid that it has yet to get.
 */
#pragma once

#include "shell/builtin/scope.h"
#include "shell/common/span.h"

/* Forgets all that is open. New spans go under `root`. */
void frames_reset(const struct traceparent *root, struct text_scope scope);

/* That of the innermost command, or else the root's. */
struct text_scope *frames_scope(void);

/* Changes only the span that new outermost ones go under. */
void frames_set_root(uint64_t id);

/* Under the span that was opened last. */
struct traceparent frames_context(void);

/* Opens a command. The caller fills in all but the context. NULL for lack of memory. */
struct shell_span *frames_open(const struct text_scope *scope, const char *file, int line);

/* The innermost command if its start is still held back, or NULL. */
struct shell_span *frames_held(void);
void frames_start_held(void);
/* Where that is kept. Once it has been started, this is free for any use until the next opens. */
struct shell_span *frames_scratch(void);
/* Masked text for the `arguments` of the innermost command, which then owns it. */
void frames_set_arguments(char *arguments);

/* The innermost command's id if it is at `depth`, or 0. */
uint64_t frames_command_at(int depth);
/* Forgets the innermost command, which another process carries on. */
void frames_release(void);

bool frames_any_from(int depth);
/* Ends the commands at `depth` and deeper. `waited` applies to the innermost only. */
void frames_close_from(int depth, const struct span_outcome *outcome);

/* The id of the nth open command, from the innermost; 0 past the outermost. */
uint64_t frames_command(size_t nth);

/* The spans of pcp_trace begin. Popping gives 0 if none is open. */
bool frames_push_manual(uint64_t id);
uint64_t frames_pop_manual(void);
