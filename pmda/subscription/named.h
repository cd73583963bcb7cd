/* The [subscription NAME] sections of weave.conf. */
#pragma once

#include "metrics/config/config.h"
#include "metrics/filter/filter.h"

enum {
    NAMED_SUBSCRIPTIONS_MAX = 32
};

struct named_subscription {
    char *name;
    int instance;
    struct filter *filter; /* test it only with the agent's lock held */
    bool durable;
};

struct named_subscriptions {
    struct named_subscription items[NAMED_SUBSCRIPTIONS_MAX];
    size_t count;
};

/* Adds one section. */
bool named_read(struct named_subscriptions *all, const struct config_section *section,
                struct error *error);
void named_free(struct named_subscriptions *all);

const struct named_subscription *named_find(const struct named_subscriptions *all,
                                            const char *name);
