/* What is particular to the events of LTTng's kernel tracer. */
#pragma once

#include "metrics/event/fields.h"

/* If the event is a TCP packet that leaves or enters the host, adds its key to `fields`. */
void lttng_add_packet_key(struct text name, struct buffer *fields);
