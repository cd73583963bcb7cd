/* A live host sends a span as running, and again when it is final. The first waits here. */
#pragma once

#include "client/feed/types/item.h"
#include "metrics/util/table.h"

/* All zeros has none. */
struct running_spans {
    struct table spans;
    uint32_t given;
};

/* Returns whether the item is a running span, which is then kept until its final form comes. */
bool running_spans_hold(struct running_spans *running, const struct feed_item *item);
/* At the end: gives those that never ended, each until the next call, and then frees all. */
bool running_spans_next(struct running_spans *running, struct feed_item *item);
