/*
 * Keys that name one message on both of its hosts. An event holds its key in the field `send` or
 * `receive`, by which clocks are synchronised after the fact and a send leads to its receive.
 */
#pragma once

#include "metrics/event/fields.h"

enum message_side {
    MESSAGE_SEND,
    MESSAGE_RECEIVE
};

/* Without addresses and ports, which NAT changes and some tracers leave out. `flags` may still
 * have the header's length in its top bits. */
void message_add_tcp_key(struct buffer *fields, enum message_side side, uint32_t sequence,
                         uint32_t acknowledged, uint16_t flags);

/* If `name`, with or without its system, is a tracepoint for a message of the Distributed Lock
 * Manager, adds the key to its `fields`. */
void message_add_key(struct text name, struct buffer *fields);
