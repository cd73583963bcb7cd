/* A run as text, as JSON and as folded stacks. `comparison` may be NULL. */
#pragma once

#include "client/report/changes.h"

/* At most `top` entries of each ranking. */
void report_as_text(struct buffer *out, const struct profiled_run *run,
                    const struct comparison *comparison, size_t top);
void report_as_json(struct buffer *out, const struct profiled_run *run,
                    const struct comparison *comparison, size_t top);

/* A line for each stack: its names, outermost first, and its self time in microseconds. */
void report_as_folded(struct buffer *out, const struct profiled_run *run);

/* Says what was lost, without a newline. False if nothing was. */
bool report_add_loss(struct buffer *out, const struct profiled_run *run);
