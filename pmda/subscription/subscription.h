/*
 * A subscription is one client's place in one stream of events.
 *
 * It reads the history through the client's view and filter, and what passes goes to its queue.
 * The history is the longer buffer, so a subscription queues only a little ahead of its client,
 * and the rest when the history is about to overwrite it. When the queues' memory runs out, the
 * longest queue loses its oldest records, and its client is told how many.
 *
 * Call all of this with the agent's lock held. Only the thread that serves pmcd makes and frees
 * subscriptions.
 */
#pragma once

#include "metrics/batch/request.h"
#include "pmda/intake/core.h"
#include "pmda/access/cpu_budget.h"
#include "pmda/subscription/queue.h"
#include "pmda/subscription/subscription_file.h"

enum {
    ANNOUNCED_MAX = 4096
};

/* The instance of weave.packed that has what weave.events has. */
#define WHOLE_STREAM "all"

struct subscription {
    struct stored_subscription *stored;
    struct subscription_terms *terms;
    bool connected;
    bool only_glanced;  /* fetched once, and not by name, as by `pminfo -f weave` */
    int64_t fetched_at; /* raw time, or 0 before the first fetch of this connection */

    struct progress progress;
    struct view view;
    struct filter *filter; /* its own, or the policy's */
    struct filter *own_filter, *narrowing;
    bool costly;
    struct queue queue;
    uint64_t *announced; /* the serials of the spans sent as running, in order */
    size_t announced_count;
};

struct subscriptions {
    struct core *core;
    const struct policy *policy;
    struct subscription *all[SUBSCRIPTIONS_MAX];
    size_t count;
    struct queue_pool pool;
    struct credit credits[SHARE_COUNT];
    uint64_t abandoned_matches; /* of filters that are gone */
    struct state_file file;
};

/* subscription.c: making, keeping and freeing them. */

/* Those from before a restart are not connected. They collect once there is a policy. */
struct subscriptions *subscriptions_open(struct core *core, const char *directory, size_t memory);
void subscriptions_close(struct subscriptions *subscriptions);
void subscriptions_set_policy(struct subscriptions *subscriptions, const struct policy *policy);
void subscriptions_set_memory(struct subscriptions *subscriptions, size_t memory);
uint64_t subscriptions_abandoned_matches(const struct subscriptions *subscriptions);

/* There must be room for one more. NULL if its name is a request that cannot be met. */
struct subscription *subscription_new(struct subscriptions *subscriptions,
                                      const struct subscription_terms *terms, struct error *error);
void subscription_free(struct subscriptions *subscriptions, struct subscription *subscription);

/* Replaces the narrowing filter; blank text removes it. */
bool subscription_narrow(struct subscriptions *subscriptions, struct subscription *subscription,
                         const char *filter, struct error *error);

/* Each moves it to that phase. */
void subscription_collect(struct subscriptions *subscriptions, struct subscription *subscription);
void subscription_rest(struct subscriptions *subscriptions, struct subscription *subscription);

/* collection.c, progress.c and delivery.c: moving their records. */

/* After a commit. */
void subscriptions_collect(struct subscriptions *subscriptions);
/* Queues all that is wanted below `offset`, whatever that pushes out. */
void subscriptions_rescue(struct subscriptions *subscriptions, uint64_t offset);
/* Queues all that is wanted, as far as that pushes nothing out. */
void subscription_read_ahead(struct subscriptions *subscriptions,
                             struct subscription *subscription);
/* Takes a chunk from the longest queue of the user who holds the most. */
void subscriptions_shed(struct subscriptions *subscriptions);

/* Goes on from `index`, or from the oldest record and with a report of loss. */
void subscription_seek(struct subscriptions *subscriptions, struct subscription *subscription,
                       uint64_t index);
void subscription_note_loss(struct subscriptions *subscriptions, struct subscription *subscription,
                            enum loss_cause cause, int64_t count);
void subscription_save(const struct subscriptions *subscriptions,
                       struct subscription *subscription);

enum delivery {
    DELIVERED_ALL,
    DELIVERED_PART,
    DELIVERY_RATIONED
};

/* Adds the next records to `records`, taking no more than a millisecond or so. A RECORD_START is
 * a running span, and a RECORD_END the end of one that was delivered so. */
enum delivery subscription_deliver(struct subscriptions *subscriptions,
                                   struct subscription *subscription, struct buffer *records);

struct position subscription_position(const struct subscriptions *subscriptions,
                                      const struct subscription *subscription);
uint64_t subscription_backlog(const struct subscriptions *subscriptions,
                              const struct subscription *subscription);
