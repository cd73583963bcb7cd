/* How far a subscription has come, and what it has lost on the way. */
#include "pmda/subscription/pass.h"

void subscription_save(const struct subscriptions *subscriptions, struct subscription *subscription)
{
    struct stored_subscription *stored = subscription->stored;
    const struct record *oldest = queue_peek(&subscriptions->pool, &subscription->queue);

    /* A record is settled and saved before it is popped, since that may free its chunk. */
    subscription->progress.queued = subscription->queue.record_count -
                                    (oldest && oldest->index < subscription->progress.settled);
    if (memcmp(&stored->saved[stored->saves % 2], &subscription->progress,
               sizeof subscription->progress) == 0)
        return;
    stored->saved[(stored->saves + 1) % 2] = subscription->progress;
    state_barrier();
    stored->saves++;
    state_barrier();
}

void subscription_add_loss(struct subscriptions *subscriptions, struct subscription *subscription,
                           enum loss_cause cause, int64_t count, const struct event_head *when)
{
    struct progress *progress = &subscription->progress;
    struct event_head *loss = count < 0 ? &progress->uncounted_loss : &progress->counted_loss;
    /* A span is missed when it ends. */
    int64_t to = wrapping_add(when->time, when->duration);
    int64_t from = when->type == EVENT_SPAN ? to : when->time;

    if (loss->type != EVENT_LOSS) {
        *loss = (struct event_head){.type = EVENT_LOSS,
                                    .cause = cause,
                                    .uid = UID_UNKNOWN,
                                    .time = from,
                                    .clock = when->clock};
        if (count < 0)
            hits_count_loss(subscriptions->core->hits, cause, count);
    }
    to = max_i64(to, wrapping_add(loss->time, loss->duration));
    loss->time = min_i64(loss->time, from);
    loss->duration = wrapping_sub(to, loss->time);
    loss->count = count < 0 ? COUNT_UNKNOWN : wrapping_add(loss->count, count);
    if (count > 0 && when->type != EVENT_LOSS)
        hits_count_loss(subscriptions->core->hits, cause, count);
}

void subscription_note_loss(struct subscriptions *subscriptions, struct subscription *subscription,
                            enum loss_cause cause, int64_t count)
{
    const struct core *core = subscriptions->core;
    struct placed_time now = clock_place_raw(core->clock, clock_raw_now());
    struct event_head when = {.time = now.time, .clock = now.tag};

    /* All that we know is that it ended before the oldest record, which may be another user's. */
    if (core->history.tail < core->history.head && subscription->view.sight == SEES_ALL) {
        const struct event_head *oldest = &history_at(&core->history, core->history.tail)->head;
        when.time = wrapping_add(oldest->time, oldest->duration);
        when.clock = oldest->clock;
    }
    subscription_add_loss(subscriptions, subscription, cause, count, &when);
}

void subscription_seek(struct subscriptions *subscriptions, struct subscription *subscription,
                       uint64_t index)
{
    const struct history *history = &subscriptions->core->history;
    uint64_t oldest = history_index_at(history, history->tail);
    struct progress *progress = &subscription->progress;

    if (index < oldest) {
        bool countable =
            subscription_takes_all(subscription) && !history_has_dropped_loss(history, index);
        subscription_note_loss(subscriptions, subscription, LOSS_HISTORY_GONE,
                               countable ? (int64_t)(oldest - index) : COUNT_UNKNOWN);
        index = oldest;
    } else if (index > history->next_index) {
        /* The host crashed before the end of the history reached the disk. */
        subscription_note_loss(subscriptions, subscription, LOSS_HISTORY_GONE, COUNT_UNKNOWN);
        index = history->next_index;
    }
    queue_clear(&subscriptions->pool, &subscription->queue);
    progress->scan_at = index < history->next_index ? history->tail : history->head;
    progress->settled = progress->scan_index = index;
    subscription_save(subscriptions, subscription);
}

struct position subscription_position(const struct subscriptions *subscriptions,
                                      const struct subscription *subscription)
{
    const struct record *next = queue_peek(&subscriptions->pool, &subscription->queue);

    return (struct position){subscriptions->core->history.epoch,
                             next ? next->index : subscription->progress.scan_index};
}

uint64_t subscription_backlog(const struct subscriptions *subscriptions,
                              const struct subscription *subscription)
{
    const struct progress *progress = &subscription->progress;

    return subscription->queue.record_count + subscriptions->core->history.next_index -
           progress->scan_index + (progress->counted_loss.type == EVENT_LOSS) +
           (progress->uncounted_loss.type == EVENT_LOSS);
}
