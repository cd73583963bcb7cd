/* Spans that start at one time come in any order. They wait here, and leave the longest first. */
#pragma once

#include "client/feed/hub/chunk.h"
#include "metrics/util/array.h"

/* All zeros has none. */
struct tied_spans {
    int64_t start;
    struct item_chunk *chunk;
    ARRAY_OF(struct tied_span) spans;
    bool is_leaving;
};

/* Copies a span or a loss, and returns false for any other item. */
bool tied_spans_hold(struct tied_spans *ties, const struct feed_item *item);
/* The item lasts until the next call. Take them all before another is held. */
bool tied_spans_next(struct tied_spans *ties, struct feed_item *item);
void tied_spans_free(struct tied_spans *ties);
