/* Events and samples that wait until all have come, and then leave in order of time. What does not
 * fit in memory waits in a temporary file. */
#pragma once

#include "client/feed/consumer/sorter.h"

/* All zeros is empty. */
struct backlog {
    struct sorter *sorter;
    struct item_chunk *chunk;
    bool is_leaving;
};

/* Copies a FEED_EVENT or a FEED_SAMPLE. */
void backlog_add(struct backlog *backlog, const struct feed_item *item);
/* The item lasts until the next call. After the last, the backlog is all zeros again. */
bool backlog_next(struct backlog *backlog, struct feed_item *item);
