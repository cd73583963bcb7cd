/*
 * The latest fetches of one host, within a limit of memory, and the spans that were running before
 * the oldest of them. No I/O. One thread at a time.
 */
#pragma once

#include "client/trigger/held_fetch.h"

#include <stdatomic.h>

/* A host may use what the others leave, and gives way only while it has more than its share. */
struct lookback_pool {
    size_t limit, share;
    atomic_size_t used;
};

/* Begin with lookback_init(). */
struct lookback {
    struct held_fetch *first, *last;
    uint64_t events;       /* in the batches that are held */
    int64_t dropped_until; /* the time of the last fetch of which nothing is left; or TIME_MIN */

    /* Private. */
    struct lookback_pool *pool;
    size_t batch_bytes, other_bytes;
    struct held_fetch **whole; /* the link from which on no batch has been dropped */
    struct batch_reader *reader;
    struct batch_header passed; /* the stream's state after the last event that has left */
    struct table running;       /* at that place: from a span's id and uid to its event */
};

void lookback_init(struct lookback *lookback, struct lookback_pool *pool);
void lookback_free(struct lookback *lookback);

/* Takes it over. If memory is short, the oldest fetches lose their batches, or go altogether. */
void lookback_add(struct lookback *lookback, struct held_fetch *held);
void lookback_forget_before(struct lookback *lookback, int64_t time);

/* Drops the events before `start`, and puts a batch of the spans that were running then in their
 * place. `like` lends that batch its times, if no other follows. */
void lookback_cut(struct lookback *lookback, int64_t start, const struct fetched *like);
/* The oldest fetch, for the caller to free. There must be one. */
struct held_fetch *lookback_take(struct lookback *lookback);
