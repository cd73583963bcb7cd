#include "pmda/subscription/collection.h"

#include "pmda/subscription/scan.h"

enum {
    SCAN_STEP = 64 << 10,       /* of history, before a filter is worth starting */
    READ_AHEAD_STEPS = 1 << 15, /* after one commit, which has fewer events */
    READ_AHEAD_CHUNKS = 16,     /* how far a queue is filled while the history still has it all */
};

static struct subscription *longest_queue(const struct subscriptions *subscriptions)
{
    struct subscription *found = subscriptions->all[0];
    uint32_t held[USER_SLOT_COUNT] = {0};

    for (size_t i = 0; i < subscriptions->count; i++)
        held[user_slot(subscriptions->all[i]->terms->who.uid)] +=
            subscriptions->all[i]->queue.chunk_count;
    for (size_t i = 1; i < subscriptions->count; i++) {
        struct subscription *other = subscriptions->all[i];
        uint32_t most = held[user_slot(found->terms->who.uid)],
                 its = held[user_slot(other->terms->who.uid)];
        if (its > most || (its == most && other->queue.chunk_count > found->queue.chunk_count))
            found = other;
    }
    return found;
}

void subscriptions_drop_chunk(struct subscriptions *subscriptions)
{
    struct queue_pool *pool = &subscriptions->pool;
    struct subscription *longest = longest_queue(subscriptions);

    for (bool last = false; !last; queue_pop(pool, &longest->queue)) {
        const struct history_record *record = queue_peek(pool, &longest->queue);
        subscription_add_loss(subscriptions, longest, LOSS_CLIENT_SLOW,
                              record->head.type == EVENT_LOSS
                                  ? record->head.count
                                  : (int64_t)record_count_from(record, longest->progress.settled),
                              &record->head);
        longest->progress.settled = record_next_index(record);
        last = queue_is_at_chunk_end(pool, &longest->queue);
        if (last)
            subscription_save(subscriptions, longest);
    }
}

static void read_ahead(struct subscriptions *subscriptions, struct subscription *subscription,
                       size_t most_chunks, size_t spare, size_t most_steps)
{
    struct history_scan scan = scan_begin(subscriptions, subscription);
    const struct history_record *record;

    scan.steps_left = most_steps;
    while (subscription->queue.chunk_count < most_chunks &&
           (record = scan_next(&scan, scan.history->head)) &&
           queue_push(&subscriptions->pool, &subscription->queue, record, spare))
        scan_step_over(&scan, record);
    scan_end(&scan);
}

void subscription_read_ahead(struct subscriptions *subscriptions, struct subscription *subscription)
{
    if (subscription->terms->phase == PHASE_COLLECTING)
        read_ahead(subscriptions, subscription, SIZE_MAX, 0, SIZE_MAX);
}

void subscriptions_collect(struct subscriptions *subscriptions)
{
    uint64_t head = subscriptions->history->head;
    size_t spare = subscriptions->pool.chunk_count / 2;

    for (size_t i = 0; i < subscriptions->count; i++) {
        struct subscription *subscription = subscriptions->all[i];
        /* Where everything is wanted, the history is as good as a queue. */
        if (subscription->terms->phase == PHASE_COLLECTING &&
            !subscription_takes_all(subscription) &&
            head - subscription->progress.scan_at >= SCAN_STEP &&
            subscription->queue.chunk_count < READ_AHEAD_CHUNKS)
            read_ahead(subscriptions, subscription, READ_AHEAD_CHUNKS, spare, READ_AHEAD_STEPS);
    }
}

/* For a filter that is too slow to keep up. Nobody knows how many records would have passed. */
static void skip_unfiltered(struct history_scan *scan, uint64_t end)
{
    while (scan->progress->scan_at < end) {
        const struct history_record *record = history_at(scan->history, scan->progress->scan_at);
        bool is_new = record_count_from(record, scan->progress->scan_index) > 0;
        if (is_new && scan->subscription->rights.filter)
            record = scan_part(scan, record, scan->progress->scan_index, NULL);
        struct event event = record_event(record);
        if (is_new && rights_show_event(&scan->subscription->rights, &event))
            subscription_add_loss(scan->subscriptions, scan->subscription, LOSS_AGENT_LIMIT,
                                  COUNT_UNKNOWN, &record->head);
        scan_step_over(scan, record);
    }
}

void subscriptions_queue_below(struct subscriptions *subscriptions, uint64_t offset)
{
    for (size_t i = 0; i < subscriptions->count; i++) {
        struct subscription *subscription = subscriptions->all[i];
        if (subscription->terms->phase != PHASE_COLLECTING ||
            subscription->progress.scan_at >= offset)
            continue;
        struct history_scan scan = scan_begin(subscriptions, subscription);
        for (const struct history_record *record; (record = scan_next(&scan, offset));) {
            while (!queue_push(&subscriptions->pool, &subscription->queue, record, 0))
                subscriptions_drop_chunk(subscriptions);
            scan_step_over(&scan, record);
        }
        skip_unfiltered(&scan, offset);
        scan_end(&scan);
    }
}
