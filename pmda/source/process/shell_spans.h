/*
 * A process appears once. Where a shell makes a span for it, that span stands for the process and
 * gains what is known of it. The ring source tells of every shell span here, and that is also how
 * a script comes to be watched.
 *
 * Call all of this within a batch of the sink. Times are raw, and pids are those of the agent's PID
 * namespace.
 */
#pragma once

#include "pmda/intake/sink.h"

struct process;
struct process_tree;

/* For the ring source. They do nothing while nothing is watched. */

/* May move the span's start back to its process's, and put it under the program that started that.
 */
void shell_span_started(struct event *span);
/* May add to `end`, whose fields are then valid until the next call. */
void shell_span_ended(uint32_t uid, uint64_t id, struct span_end *end);
void shell_span_whole(struct event *span);
/* For an end that the shell did not give: takes the time and the status from the process. False if
 * those are about to be known; then ask again. */
bool shell_span_complete_end(uint32_t uid, uint64_t id, struct span_end *end);
/* Every shell span from before `time` has been told of. It needs no batch. */
void shell_spans_read_until(int64_t time);

/* For the process source. */

/* `wake` is an eventfd, which is written when the tree needs a look. `tree` is NULL to stop. */
void shell_spans_connect(struct process_tree *tree, bool watches_scripts, int wake);
int64_t shell_spans_horizon(void);

/* Finds the running span of the process's parent in which the process was born. That becomes its
 * parent or, if it is the very command, its span. */
void shell_spans_place(struct process *process);
