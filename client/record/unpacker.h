/* Turns the packed blocks of one host into standard records of the same stream. No I/O. */
#pragma once

#include "client/feed/types/observer.h"

struct unpacker;

struct unpacker *unpacker_new(int domain);
void unpacker_free(struct unpacker *unpacker);

/* Starts on a block, which must outlive the reading. `time` stamps a batch that has no events. */
void unpacker_start(struct unpacker *unpacker, const pmValueBlock *block, int64_t time);
/* Adds the block's events to the open batch. True if that is full before the block's end: then
 * finish it, and call again. It is full well before it takes all of `room`. */
bool unpacker_fill(struct unpacker *unpacker, size_t room);
/* The end of the span with this id will be written with this head. */
void unpacker_amend(struct unpacker *unpacker, const struct event_head *head);
/* Whether the open batch, if there is one, may go on with a block that has this header. */
bool unpacker_can_join(const struct unpacker *unpacker, const struct batch_header *header);
size_t unpacker_size(const struct unpacker *unpacker);
/* Returns the open batch, for the caller to free; or NULL if none is open. */
pmValueBlock *unpacker_finish(struct unpacker *unpacker, struct event_count *count);

/* For when a block is not unpacked: it may hold the ends of spans that were running. */
void unpacker_forget_spans(struct unpacker *unpacker);
