/*
 * What `pmweave sync` shows: the clock of each host of a feed, and each link between two clocks,
 * whether agents probe it, pmweave probes it through pmcd, or events carry messages over it.
 * For the feed's consumer thread.
 */
#pragma once

#include "client/feed/feed.h"
#include "client/sync/rows.h"

struct sync_status;

/* The feed must give the metrics weave.clock, probes, and any events; it must last longer. */
struct sync_status *sync_status_new(const struct feed *feed);
void sync_status_free(struct sync_status *status);

void sync_status_add(struct sync_status *status, const struct feed_item *item);

/* Call it once, after the last item. The result lasts until sync_status_free(). */
struct sync_rows sync_status_finish(struct sync_status *status);
