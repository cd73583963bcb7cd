/* The critical path: the chain of work that decided when a run ended. */
#pragma once

#include "client/trace/tree.h"

/* Visits its stretches, the last first. The run is the trace of the root above `span`, or of the
 * longest root if `span` is NO_SPAN. */
void critical_path_visit(const struct tree *tree, uint32_t span, stretch_visitor *visit,
                         void *context);
