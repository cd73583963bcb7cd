/*
 * Spreads the spans of one thread over tracks. Trace viewers take the spans of a track to be a
 * call stack, and cut or drop one that overlaps another without lying inside it.
 */
#pragma once

#include "client/feed/feed.h"

struct track {
    struct time_range *stack; /* the spans that have not ended, the outermost first */
    size_t depth, capacity;
    int64_t latest_start;
    uint64_t label; /* the caller's; 0 in a new track */
};

/* All zeros has none. */
struct tracks {
    struct track *items;
    size_t count;
};

/* The first track that a span fits on, valid until the next call. Spans should come in order of
 * their start: one that is late only goes where nothing has started since. */
struct track *tracks_place(struct tracks *tracks, int64_t start, int64_t end);
/* For points, which fit anywhere. */
struct track *tracks_first(struct tracks *tracks);
void tracks_free(struct tracks *tracks);
