/* All subscriptions together: restoring them at the start, and applying the configuration. */
#pragma once

#include "pmda/subscription/subscription.h"

/* Those from before a restart are not connected. They collect once they are configured. */
void subscriptions_open(struct subscriptions *subscriptions, const char *directory);
void subscriptions_close(struct subscriptions *subscriptions);

/* The arguments must last until the next call. If they are a fallback for a file that was refused,
 * no subscription is deleted for their sake. */
void subscriptions_configure(struct subscriptions *subscriptions, const struct policy *policy,
                             const struct named_subscriptions *named, bool is_fallback);
void subscriptions_set_memory(struct subscriptions *subscriptions, size_t memory);

/* There must be room for one more. NULL if its name is a request that cannot be met. */
struct subscription *subscriptions_add(struct subscriptions *subscriptions,
                                       const struct subscription_terms *terms, struct error *error);
