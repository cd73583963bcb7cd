/* Copies wanted records from the history to the queues, and decides whose are lost when the queues
 * are full. */
#pragma once

#include "pmda/subscription/subscription.h"

/* Call it after each commit. */
void subscriptions_collect(struct subscriptions *subscriptions);

/* Queues all that is wanted below `offset`, dropping older records if it must. */
void subscriptions_queue_below(struct subscriptions *subscriptions, uint64_t offset);

/* Queues all that is wanted, as far as that drops nothing. */
void subscription_read_ahead(struct subscriptions *subscriptions,
                             struct subscription *subscription);

/* Drops the oldest chunk from the longest queue of the user who has the most queued. */
void subscriptions_drop_chunk(struct subscriptions *subscriptions);
