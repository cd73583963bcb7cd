/* Turns the packed blocks of one host into standard records of the same stream. No I/O. */
#pragma once

#include "client/feed/types/observer.h"

struct unpacker;

struct unpacker *unpacker_new(int domain);
void unpacker_free(struct unpacker *unpacker);

/* Starts on a block, which must outlive the reading. `time` stamps a batch that has no events. */
void unpacker_start(struct unpacker *unpacker, const pmValueBlock *block, int64_t time);
/* The next batch, for the caller to free, or NULL after the last. A block gives at least one. */
pmValueBlock *unpacker_next(struct unpacker *unpacker, struct event_count *count);

/* For when a block is not unpacked: it may hold the ends of spans that were running. */
void unpacker_forget_spans(struct unpacker *unpacker);
