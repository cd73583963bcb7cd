/* Reports the shells of a recorded command that are cut off from tracing. Within a batch. */
#pragma once

#include "pmda/intake/sink.h"
#include "pmda/source/process/tree.h"

/* `horizon` is as shell_spans_horizon() gives it. False if it has ended, and that is too early to
 * tell. */
bool untraced_judge(struct sink *sink, struct process *process, int64_t horizon, bool flush);
