/* Gives a client its next records, and decides how long a log waits for it to take them. */
#pragma once

#include "pmda/subscription/subscription.h"

enum delivery_result {
    DELIVERED_ALL,
    DELIVERED_PART,
    DELIVERY_THROTTLED /* its filter has used up its user's CPU budget */
};

/* Adds the next records to `records`, taking no more than a millisecond or so: losses, then the
 * queue, the history and running spans. A RECORD_START is a running span, and a RECORD_END the end
 * of one that was delivered so. Only a packed stream is given a RECORD_BUNDLE. */
enum delivery_result subscription_deliver(struct subscriptions *subscriptions,
                                          struct subscription *subscription,
                                          struct buffer *records);

/* Whether a log should wait, because a client that may see it is more than `allowed` bytes of
 * history behind and is still fetching. It has not been read to its end for `waited` ns. */
bool subscriptions_hold_log(const struct subscriptions *subscriptions, uint32_t audience,
                            size_t allowed, int64_t waited);
