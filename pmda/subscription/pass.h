/*
 * One stretch of reading the history for one subscription, through its view and filters. It is
 * what collection.c, which queues records, and delivery.c, which gives them, have in common.
 */
#pragma once

#include "metrics/util/search.h"
#include "pmda/subscription/subscription.h"

#include <stdlib.h>

/* Adds to the loss that its client has yet to be told of. `when` gives the time range. */
void subscription_add_loss(struct subscriptions *subscriptions, struct subscription *subscription,
                           enum loss_cause cause, int64_t count, const struct event_head *when);

struct pass {
    struct subscriptions *subscriptions;
    struct subscription *subscription;
    struct progress *progress;
    const struct history *history;
    struct text host;
    struct cpu_budget budget;
};

static inline bool subscription_takes_all(const struct subscription *subscription)
{
    return subscription->view.sight == SEES_ALL && !subscription->filter &&
           !subscription->narrowing;
}

static inline struct pass pass_begin(struct subscriptions *subscriptions,
                                     struct subscription *subscription)
{
    struct credit *credit = &subscriptions->credits[share_of(subscription->terms->who.uid)];
    bool chosen_by_client = subscription->own_filter || subscription->narrowing;

    return (struct pass){
        .subscriptions = subscriptions,
        .subscription = subscription,
        .progress = &subscription->progress,
        .history = &subscriptions->core->history,
        .host = text_of(subscriptions->core->host),
        .budget = cpu_budget_begin(chosen_by_client ? credit : NULL, &subscription->costly),
    };
}

static inline void pass_end(struct pass *pass)
{
    cpu_budget_end(&pass->budget);
    subscription_save(pass->subscriptions, pass->subscription);
}

static inline int compare_serials(const void *left, const void *right)
{
    return ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

static inline bool was_announced(const struct subscription *subscription,
                                 const struct record *record)
{
    return record->kind == RECORD_END && subscription->announced_count > 0 &&
           bsearch(record_trailer(record, sizeof(uint64_t)), subscription->announced,
                   subscription->announced_count, sizeof(uint64_t), compare_serials);
}

/* The view comes first, so that a filter never runs on what its client may not see. */
static inline bool pass_wants(const struct pass *pass, const struct record *record,
                              struct filter *filter)
{
    const struct subscription *subscription = pass->subscription;

    if (subscription->view.sight == SEES_ALL && !filter && !subscription->narrowing)
        return true;
    struct event event = record_event(record);
    return view_shows(&subscription->view, &event, pass->host) &&
           (was_announced(subscription, record) ||
            (filter_passes(filter, &event, pass->host) &&
             filter_passes(subscription->narrowing, &event, pass->host)));
}

static inline void pass_step_over(struct pass *pass, const struct record *record)
{
    struct progress *progress = pass->progress;

    progress->scan_at += record->size;
    if (record->kind != RECORD_START && record->index >= progress->scan_index)
        progress->scan_index = record->index + 1;
}

/* Steps over points that lack a text which the filter needs. That is most of a busy log, and takes
 * linear time, so it earns its allowance and is not timed on the way. */
static inline void pass_skip_lacking(struct pass *pass, uint64_t end, struct text required)
{
    uint64_t from = pass->progress->scan_at, at = from, index = pass->progress->scan_index;

    while (at < end) {
        const struct record *record = history_at(pass->history, at);
        struct text fields = {record->bytes + record->name_length, record->fields_length};
        if (record->head.type != EVENT_POINT || record->index < index ||
            text_search(fields, required))
            break;
        at += record->size;
        index = record->index + 1;
    }
    pass->progress->scan_at = at;
    pass->progress->scan_index = index;
    pass->budget.allowance += CPU_BUDGET_NS_PER_BYTE * (int64_t)(at - from);
}

/* The next wanted record below `end`, not yet stepped over. NULL if there is none, or if the
 * filter has used its ration. */
static inline const struct record *pass_scan(struct pass *pass, uint64_t end)
{
    struct progress *progress = pass->progress;
    const struct subscription *subscription = pass->subscription;
    struct text required =
        filter_required_text(subscription->filter ? subscription->filter : subscription->narrowing);

    for (;;) {
        if (required.length > 0 && subscription->view.sight == SEES_ALL)
            pass_skip_lacking(pass, end, required);
        if (progress->scan_at >= end)
            return NULL;
        const struct record *record = history_at(pass->history, progress->scan_at);
        if (record->kind != RECORD_START && record->index >= progress->scan_index) {
            if (!cpu_budget_step(&pass->budget, record->size))
                return NULL;
            if (pass_wants(pass, record, pass->subscription->filter))
                return record;
        }
        pass_step_over(pass, record);
    }
}
