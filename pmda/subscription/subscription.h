/*
 * A subscription is one client's place in one stream of events.
 *
 * It reads the history through the client's rights and filter, and what passes goes to its queue.
 * The history is the longer buffer, so a subscription queues only a little ahead of its client,
 * and the rest when the history is about to overwrite it. When the queues' memory runs out, the
 * longest queue loses its oldest records, and its client is told how many.
 *
 * Call everything in this directory with the agent's lock held. Only the thread that serves pmcd
 * makes and frees subscriptions.
 */
#pragma once

#include "metrics/batch/request.h"
#include "pmda/access/cpu_budget.h"
#include "pmda/access/rights.h"
#include "pmda/clock/clock.h"
#include "pmda/counters/hits.h"
#include "pmda/history/running.h"
#include "pmda/history/bundles.h"
#include "pmda/subscription/named.h"
#include "pmda/subscription/queue.h"
#include "pmda/subscription/subscription_file.h"

/* The instance of weave.packed that has what weave.events has. */
#define WHOLE_STREAM "all"

struct subscription {
    struct stored_subscription *stored;
    struct subscription_terms *terms;
    bool connected;
    bool fetched_only_once; /* and not by name, as by `pminfo -f weave` */
    int64_t fetched_at;     /* raw time, or 0 before the first fetch of this connection */
    int64_t awaited_until;  /* the raw time after which logs no longer wait for it */

    struct subscription_progress progress;
    struct rights rights;
    struct filter *filter; /* `own_filter`, or the one of its section in weave.conf */
    struct filter *own_filter, *narrowing;
    bool costly;
    struct queue queue;
    uint64_t *announced; /* the serials of the spans sent as running, in order */
    size_t announced_count;

    /* Loss that goes into weave.lost only if the client comes back. */
    int64_t deferred_records;
    bool deferred_uncounted;
};

struct subscriptions {
    /* The rest of the agent, which is set before subscriptions_open(). */
    struct history *history;
    const struct running *running;
    struct hits *hits;
    struct clock *clock;
    struct text host;
    int64_t (*span_age)(const void *context, const struct running_span *span);
    const void *span_context;

    const struct policy *policy;
    const struct named_subscriptions *named;
    struct subscription *all[SUBSCRIPTIONS_MAX];
    size_t count;
    struct queue_pool pool;
    struct bundle_cursor cursor;
    struct cpu_account cpu_accounts[USER_SLOT_COUNT];
    uint64_t fetched_until; /* the furthest offset in the history that a client has reached */
    struct state_file file;
};

/* Makes the subscription that `stored` describes. There must be room for one more. NULL if its
 * name is a request that cannot be met. */
struct subscription *subscription_load(struct subscriptions *subscriptions,
                                       struct stored_subscription *stored, struct error *error);
/* Leaves what is stored. */
void subscription_unload(struct subscriptions *subscriptions, struct subscription *subscription);
/* Deletes what is stored too. */
void subscription_free(struct subscriptions *subscriptions, struct subscription *subscription);

/* Takes its rights and its filter from the configuration in force. */
void subscription_configure(const struct subscriptions *subscriptions,
                            struct subscription *subscription);

/* Replaces the narrowing filter; blank text removes it. */
bool subscription_narrow(struct subscription *subscription, const char *filter,
                         struct error *error);

/* These move it to PHASE_COLLECTING and to PHASE_DORMANT. */
void subscription_collect(struct subscriptions *subscriptions, struct subscription *subscription);
void subscription_suspend(struct subscriptions *subscriptions, struct subscription *subscription);

/* Goes on from `index`. If that is gone, it goes on from the oldest record and reports a loss. */
void subscription_seek(struct subscriptions *subscriptions, struct subscription *subscription,
                       uint64_t index);
/* The same, for a position in a history that has been replaced. */
void subscription_start_over(struct subscriptions *subscriptions,
                             struct subscription *subscription);

/* Adds to the loss that its client has yet to be told of. `when` gives the time range. */
void subscription_add_loss(struct subscriptions *subscriptions, struct subscription *subscription,
                           enum loss_cause cause, int64_t count, const struct event_head *when);

/* Stores its progress. */
void subscription_save(const struct subscriptions *subscriptions,
                       struct subscription *subscription);

struct position subscription_position(const struct subscriptions *subscriptions,
                                      const struct subscription *subscription);
/* The records in its queue that are not settled. */
uint64_t subscription_queued(const struct subscriptions *subscriptions,
                             const struct subscription *subscription);
uint64_t subscription_backlog(const struct subscriptions *subscriptions,
                              const struct subscription *subscription);

static inline bool subscription_takes_all(const struct subscription *subscription)
{
    return subscription->rights.level == ACCESS_ALL && !subscription->filter &&
           !subscription->narrowing;
}
