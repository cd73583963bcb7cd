/* What the consumer tells the hosts' threads. Each side has a copy of its own. */
#pragma once

#include "client/feed/feed.h"

struct orders {
    unsigned generation; /* a new one makes files start again, and live hosts ask again */
    struct time_range window;
    char *filter; /* never NULL */
    char **metrics;
    size_t metric_count;
    bool no_events;
    struct feed_options fixed; /* only its flags and interval */
};

void orders_set_filter(struct orders *orders, const char *filter);
void orders_set_metrics(struct orders *orders, struct string_list metrics);
void orders_copy(struct orders *to, const struct orders *from);
void orders_free(struct orders *orders);

struct offline_correction {
    feed_correction *correct; /* NULL for none */
    void *context;
    void (*release)(void *context);
};

void offline_correction_release(struct offline_correction *correction);
