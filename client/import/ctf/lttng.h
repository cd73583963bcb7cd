/* What is particular to the events of LTTng's kernel tracer. */
#pragma once

#include "metrics/event/fields.h"

/* Adds to an event's `fields` the key of a TCP packet that leaves or enters the host, and words for
 * the numbers that ftrace would have spelled out. */
void lttng_add_fields(struct text name, struct buffer *fields);
