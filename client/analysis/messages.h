/* Pairs a send with its receive: two events whose fields `send` and `receive` are equal. */
#pragma once

#include "client/trace/store.h"
#include "metrics/event/message.h"

/* False if the event is no end of a message. One that has both fields is a send. */
bool message_side_of(const struct store *store, record_ref ref, enum message_side *side);

/* Whether it has the field for that side; a capture that guessed its direction may lack it. */
bool message_has_side(const struct store *store, record_ref ref, enum message_side side);

/* The other end among the records from `from` on, or NO_RECORD. If a key was used more than once,
 * it is the nearest in time, and one on another host is preferred. */
record_ref message_other_end(const struct store *store, record_ref ref, record_ref from);
