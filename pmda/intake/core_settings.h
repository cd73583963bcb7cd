/* The part of weave.conf that is no source's. */
#pragma once

#include "pmda/access/policy.h"
#include "pmda/subscription/named.h"

#define CORE_SECTIONS "agent", "access", "subscription"

struct core_settings {
    size_t memory;
    bool sources_wait;
    int64_t recent; /* the window of weave.hits.recent */
    struct policy policy;
    struct named_subscriptions named;
    bool is_fallback; /* the defaults, in place of a file that was refused */
};

/* It looks up users and groups, so it may block. NULL on failure. */
struct core_settings *core_settings_read(const struct config *config, struct special_users special,
                                         struct error *error);
void core_settings_free(struct core_settings *settings);
