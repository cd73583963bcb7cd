/*
 * One stretch of reading the history for one subscription, through its rights and filters.
 * collection.c queues the records that it finds, and delivery.c sends them.
 */
#pragma once

#include "metrics/util/search.h"
#include "pmda/subscription/subscription.h"

struct history_scan {
    struct subscriptions *subscriptions;
    struct subscription *subscription;
    struct subscription_progress *progress;
    const struct history *history;
    struct cpu_budget budget;
    bool opens_bundles; /* even those that are wanted whole */
    size_t steps_left;  /* records that scan_next() may yet examine */
};

static inline struct history_scan scan_begin(struct subscriptions *subscriptions,
                                             struct subscription *subscription)
{
    const struct identity *who = &subscription->terms->who;
    bool is_limited = (subscription->own_filter || subscription->narrowing) &&
                      !policy_is_admin(subscriptions->policy, who);
    struct cpu_account *account = &subscriptions->cpu_accounts[user_slot(who->uid)];

    return (struct history_scan){
        .subscriptions = subscriptions,
        .subscription = subscription,
        .progress = &subscription->progress,
        .history = subscriptions->history,
        .budget = cpu_budget_begin(is_limited ? account : NULL, &subscription->costly),
        .steps_left = SIZE_MAX,
    };
}

static inline void scan_end(struct history_scan *scan)
{
    cpu_budget_end(&scan->budget);
    subscription_save(scan->subscriptions, scan->subscription);
}

static inline int compare_serials(const void *left, const void *right)
{
    return ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

static inline bool was_announced(const struct subscription *subscription,
                                 const struct history_record *record)
{
    return record->kind == RECORD_END && subscription->announced_count > 0 &&
           bsearch(record_trailer(record, sizeof(uint64_t)), subscription->announced,
                   subscription->announced_count, sizeof(uint64_t), compare_serials);
}

/* What to examine next of a stored record, from the index `from` on. That is one event of a bundle,
 * unless the bundle's head decides for all of it. */
static inline const struct history_record *scan_part(const struct history_scan *scan,
                                                     const struct history_record *record,
                                                     uint64_t from, const struct filter *filter)
{
    const struct subscription *subscription = scan->subscription;

    if (record->kind != RECORD_BUNDLE)
        return record;
    struct event whole = record_event(record);
    bool is_needed_open =
        scan->opens_bundles || filter || subscription->narrowing || from > record->index;

    if (!subscription->rights.filter &&
        !(is_needed_open && rights_show_event(&subscription->rights, &whole)))
        return record;
    return bundle_cursor_at(&scan->subscriptions->cursor, record,
                            from > record->index ? from : record->index);
}

/* Rights come first, so that a filter never runs on what its client may not see. */
static inline bool scan_wants(const struct history_scan *scan, const struct history_record *record,
                              struct filter *filter)
{
    struct subscription *subscription = scan->subscription;

    if (subscription->rights.level == ACCESS_ALL && !filter && !subscription->narrowing)
        return true;
    struct event event = record_event(record);
    if (!rights_show_event(&subscription->rights, &event))
        return false;
    if (was_announced(subscription, record) ||
        (filter_passes(filter, &event, subscription->rights.host) &&
         filter_passes(subscription->narrowing, &event, subscription->rights.host)))
        return true;
    if (filter_take_undecided(filter) || filter_take_undecided(subscription->narrowing))
        subscription_add_loss(scan->subscriptions, subscription, LOSS_AGENT_LIMIT, COUNT_UNKNOWN,
                              &record->head);
    return false;
}

/* `part` is the record at which the scan stands, or an event of it. */
static inline void scan_step_over(struct history_scan *scan, const struct history_record *part)
{
    struct subscription_progress *progress = scan->progress;
    const struct history_record *record = history_at(scan->history, progress->scan_at);

    if (record_count_from(part, progress->scan_index) > 0)
        progress->scan_index = record_next_index(part);
    if (record_count_from(record, progress->scan_index) == 0)
        progress->scan_at += record->size;
}

/* Steps over points and bundles that lack a text which the filter needs. That is most of a busy
 * log, and takes linear time, so it earns its allowance and is not timed on the way. */
static inline void scan_skip_lacking(struct history_scan *scan, uint64_t end, struct text required)
{
    uint64_t from = scan->progress->scan_at, at = from, index = scan->progress->scan_index;

    while (at < end) {
        const struct history_record *record = history_at(scan->history, at);
        struct text fields = {record->bytes + record->name_length, record->fields_length};
        if (record->head.type != EVENT_POINT || record->index < index ||
            text_search(fields, required))
            break;
        at += record->size;
        index = record_next_index(record);
    }
    scan->progress->scan_at = at;
    scan->progress->scan_index = index;
    scan->budget.allowance += CPU_BUDGET_NS_PER_BYTE * (int64_t)(at - from);
}

/* The next wanted record below `end`, not yet stepped over. NULL if there is none, or if the
 * scan has used up its budget or its steps. */
static inline const struct history_record *scan_next(struct history_scan *scan, uint64_t end)
{
    struct subscription_progress *progress = scan->progress;
    const struct subscription *subscription = scan->subscription;
    struct text required =
        filter_required_text(subscription->filter ? subscription->filter : subscription->narrowing);

    for (;;) {
        if (required.length > 0 && subscription->rights.level == ACCESS_ALL)
            scan_skip_lacking(scan, end, required);
        if (progress->scan_at >= end)
            return NULL;
        const struct history_record *record = history_at(scan->history, progress->scan_at);
        if (record_count_from(record, progress->scan_index) > 0) {
            record = scan_part(scan, record, progress->scan_index, subscription->filter);
            if (scan->steps_left == 0 || !cpu_budget_step(&scan->budget, record->size))
                return NULL;
            scan->steps_left--;
            if (scan_wants(scan, record, scan->subscription->filter))
                return record;
        }
        scan_step_over(scan, record);
    }
}
