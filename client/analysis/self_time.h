/* Self time: the part of a span that nothing else in its tree explains. */
#pragma once

#include "client/trace/tree.h"

/* Visits each stretch in which the span had no child running in its foreground, and was not waiting
 * for a background job. The last stretch comes first. */
void childless_time_visit(const struct tree *tree, uint32_t span, stretch_visitor *visit,
                          void *context);
/* The same, less its waits for other processes of its trace. */
void self_time_visit(const struct tree *tree, uint32_t span, stretch_visitor *visit, void *context);
