/*
 * Which subscription a client means by an instance of an event metric: what it is offered, what
 * it may ask for, and what it gets back after a restart or a reconnection.
 * Only the thread that serves pmcd calls these.
 */
#pragma once

#include "pmda/subscription/subscription.h"

enum {
    REQUESTS_PER_CLIENT = 16,
    SUBSCRIPTIONS_PER_USER = 128,
    REGEXES_PER_USER = 128,
    SUBSCRIPTIONS_KEPT_FOR_ROOT = 64,
    RESTART_TIMEOUT_SECONDS = 60 * 60,
    ABSENCE_TIMEOUT_SECONDS = 7 * 24 * 60 * 60,
};

/* One connection to pmcd. */
struct client {
    int32_t pmcd, context;
    struct identity who;
    struct error refusal; /* why it was last refused */
    struct chart *chart;  /* NULL until it fetches weave.chart */
};

/* False unless it is an event metric, or the instance domain of one. */
bool stream_of_metric(const struct metric *metric, enum stream_kind *kind);
bool stream_of_indom(enum indom_id indom, enum stream_kind *kind);

/* Shows each instance that the client is offered. */
void streams_list(struct subscriptions *subscriptions, const struct client *client,
                  enum stream_kind kind, instance_visitor *visit, void *context);

/* The number of a request's instance, made if need be, or a PCP error. */
int streams_request(struct subscriptions *subscriptions, struct client *client,
                    enum stream_kind kind, const char *name);

/* Gives the client back a request that an earlier connection of its user made. The number is
 * random, so knowing it is proof enough. */
void streams_reclaim(struct subscriptions *subscriptions, const struct client *client,
                     enum stream_kind kind, int instance);

/* The subscription behind an instance, made if need be. Else NULL, and a PCP error in `status`. */
struct subscription *streams_open(struct subscriptions *subscriptions, struct client *client,
                                  enum stream_kind kind, int instance, int *status);

/* Has a filter narrow an instance for this client. 0, or a PCP error. */
int streams_narrow(struct subscriptions *subscriptions, struct client *client,
                   enum stream_kind kind, int instance, const char *filter);

void streams_disconnect(struct subscriptions *subscriptions, const struct client *client);

/* Gives up on clients that have not come back. `now` is in wall-clock seconds. */
void streams_expire(struct subscriptions *subscriptions, int64_t now);
