/* Copies wanted records from the history to the queues, and decides whose go when those are full.
 */
#include "pmda/subscription/pass.h"

enum {
    SCAN_STEP = 64 << 10,   /* of history, before a filter is worth starting */
    READ_AHEAD_CHUNKS = 16, /* how far a queue is filled while the history still has it all */
};

/* The longest queue of the user who holds the most. */
static struct subscription *greediest(const struct subscriptions *subscriptions)
{
    struct subscription *found = subscriptions->all[0];
    uint32_t held[SHARE_COUNT] = {0};

    for (size_t i = 0; i < subscriptions->count; i++)
        held[share_of(subscriptions->all[i]->terms->who.uid)] +=
            subscriptions->all[i]->queue.chunk_count;
    for (size_t i = 1; i < subscriptions->count; i++) {
        struct subscription *other = subscriptions->all[i];
        uint32_t most = held[share_of(found->terms->who.uid)],
                 its = held[share_of(other->terms->who.uid)];
        if (its > most || (its == most && other->queue.chunk_count > found->queue.chunk_count))
            found = other;
    }
    return found;
}

void subscriptions_shed(struct subscriptions *subscriptions)
{
    struct queue_pool *pool = &subscriptions->pool;
    struct subscription *longest = greediest(subscriptions);

    for (bool last = false; !last; queue_pop(pool, &longest->queue)) {
        const struct record *record = queue_peek(pool, &longest->queue);
        subscription_add_loss(subscriptions, longest, LOSS_CLIENT_SLOW,
                              record->head.type == EVENT_LOSS ? record->head.count : 1,
                              &record->head);
        longest->progress.settled = record->index + 1;
        last = queue_is_at_chunk_end(pool, &longest->queue);
        if (last)
            subscription_save(subscriptions, longest);
    }
}

static void read_ahead(struct subscriptions *subscriptions, struct subscription *subscription,
                       size_t most_chunks, size_t spare)
{
    struct pass pass = pass_begin(subscriptions, subscription);
    const struct record *record;

    while (subscription->queue.chunk_count < most_chunks &&
           (record = pass_scan(&pass, pass.history->head)) &&
           queue_push(&subscriptions->pool, &subscription->queue, record, spare))
        pass_step_over(&pass, record);
    pass_end(&pass);
}

void subscription_read_ahead(struct subscriptions *subscriptions, struct subscription *subscription)
{
    if (subscription->terms->phase == PHASE_COLLECTING)
        read_ahead(subscriptions, subscription, SIZE_MAX, 0);
}

void subscriptions_collect(struct subscriptions *subscriptions)
{
    uint64_t head = subscriptions->core->history.head;
    size_t spare = subscriptions->pool.chunk_count / 2;

    for (size_t i = 0; i < subscriptions->count; i++) {
        struct subscription *subscription = subscriptions->all[i];
        /* Where everything is wanted, the history is as good as a queue. */
        if (subscription->terms->phase == PHASE_COLLECTING &&
            !subscription_takes_all(subscription) &&
            head - subscription->progress.scan_at >= SCAN_STEP &&
            subscription->queue.chunk_count < READ_AHEAD_CHUNKS)
            read_ahead(subscriptions, subscription, READ_AHEAD_CHUNKS, spare);
    }
}

/* For a filter that is too slow to keep up. Nobody knows how many records would have passed. */
static void skip_unfiltered(struct pass *pass, uint64_t end)
{
    while (pass->progress->scan_at < end) {
        const struct record *record = history_at(pass->history, pass->progress->scan_at);
        struct event event = record_event(record);
        if (record->kind != RECORD_START && record->index >= pass->progress->scan_index &&
            view_shows(&pass->subscription->view, &event, pass->host))
            subscription_add_loss(pass->subscriptions, pass->subscription, LOSS_AGENT_LIMIT,
                                  COUNT_UNKNOWN, &record->head);
        pass_step_over(pass, record);
    }
}

void subscriptions_rescue(struct subscriptions *subscriptions, uint64_t offset)
{
    for (size_t i = 0; i < subscriptions->count; i++) {
        struct subscription *subscription = subscriptions->all[i];
        if (subscription->terms->phase != PHASE_COLLECTING ||
            subscription->progress.scan_at >= offset)
            continue;
        struct pass pass = pass_begin(subscriptions, subscription);
        for (const struct record *record; (record = pass_scan(&pass, offset));) {
            while (!queue_push(&subscriptions->pool, &subscription->queue, record, 0))
                subscriptions_shed(subscriptions);
            pass_step_over(&pass, record);
        }
        skip_unfiltered(&pass, offset);
        pass_end(&pass);
    }
}
