/* Writes the spans of processes, and of their waits, to the sink. Within a batch. */
#pragma once

#include "pmda/intake/sink.h"
#include "pmda/source/process/tree.h"

/* Writes what is due of the process. `horizon` is as shell_spans_horizon() gives it; with `flush`
 * nothing is held back for a shell that may be slow to start. */
void spans_write(struct sink *sink, struct process *process, int64_t horizon, bool flush);

/* Starts a new batch if this one is full, as spans_write() may. */
void spans_split_batch(struct sink *sink);

/* Takes up again a program's span that an earlier agent started. */
void spans_resume(struct process_tree *tree, const struct event *span, int64_t start,
                  uint64_t owner);

void spans_report_loss(struct sink *sink, uint32_t uid, enum loss_cause cause, int64_t count,
                       int64_t time);
/* A loss without a count, for a time in which nobody looked. */
void spans_report_lapse(struct sink *sink, uint32_t uid, int64_t from, int64_t until);
