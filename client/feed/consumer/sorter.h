/*
 * Puts the events and samples of chunks in order of time, then of host, then of arrival.
 * Where everything has to be held, what exceeds `memory` waits in temporary files. For one thread.
 */
#pragma once

#include "client/feed/hub/chunk.h"

struct sorter;

struct sorter *sorter_new(size_t memory);
void sorter_free(struct sorter *sorter);

static inline bool item_is_sorted(const struct packed_item *item)
{
    return item->type == FEED_EVENT || item->type == FEED_SAMPLE || item->type == FEED_FOLD;
}

/* These three may be called only when sorter_next() has no more. */

/* Takes the chunk. */
void sorter_add(struct sorter *sorter, struct item_chunk *chunk, int64_t arrival);
/* Lets out all up to `time`, and all that arrived before `arrived_before`.
 * A sorter that is used so must have SIZE_MAX for `memory`. */
void sorter_release(struct sorter *sorter, int64_t time, int64_t arrived_before);
void sorter_release_all(struct sorter *sorter);

/* The next that was let out, valid until the next call; or NULL. */
struct packed_item *sorter_next(struct sorter *sorter);
