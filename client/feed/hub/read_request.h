/* What the consumer tells the hosts' threads. Each side has a copy of its own. */
#pragma once

#include "client/feed/types/options.h"

struct read_request {
    unsigned generation; /* a new one makes files start again, and live hosts ask again */
    struct time_range window;
    int64_t resolution; /* of a summary; or 0 */
    char *filter;       /* never NULL */
    char **metrics;
    size_t metric_count;
    bool no_events;
    struct feed_options options; /* its lists and strings are not kept */
};

void read_request_set_filter(struct read_request *request, const char *filter);
void read_request_set_metrics(struct read_request *request, struct string_list metrics);
void read_request_copy(struct read_request *to, const struct read_request *from);
void read_request_free(struct read_request *request);

struct offline_correction {
    feed_correction *correct; /* NULL for none */
    void *context;
    void (*release)(void *context);
};

void offline_correction_release(struct offline_correction *correction);
