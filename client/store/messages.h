/* Pairs a send with its receive: two events whose fields `send` and `receive` are equal. */
#pragma once

#include "client/store/store.h"

enum message_side {
    MESSAGE_NONE,
    MESSAGE_SEND,
    MESSAGE_RECEIVE
};

enum message_side message_side_of(const struct store *store, record_ref ref);

/* The other end among the records from `from` on, or NO_RECORD. If a key was used more than once,
 * it is the nearest in time, and one on another host is preferred. */
record_ref message_other_end(const struct store *store, record_ref ref, record_ref from);
