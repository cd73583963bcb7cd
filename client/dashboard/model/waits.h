/* Finds the waits of a span's thread in a layout, and whom a wait is for. */
#pragma once

#include "client/dashboard/model/columns.h"
#include "client/dashboard/model/model.h"
#include "client/trace/wait.h"

/* Fills `columns`, one for each of the axis, with the waits during the span. */
void waits_sample(const struct model *model, record_ref span, const struct axis *axis,
                  struct column_summary *columns);
/* The span's longest wait within `range`, or NO_RECORD. A wait gives itself. */
record_ref waits_longest(const struct model *model, record_ref span, struct time_range range);
/* The span of the process that is the wait's other party, or NO_RECORD. */
record_ref waits_holder(const struct store *store, record_ref wait);
