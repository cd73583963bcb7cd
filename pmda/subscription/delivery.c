/* Gives a client its next records: losses, its queue, the history, and then running spans. */
#include "pmda/subscription/pass.h"

enum {
    DELIVERY_BYTES = 256 << 10, /* given in one call */
    DELIVERY_SCAN = 1 << 20,    /* examined in one call */
};

static void give_event(struct buffer *records, enum record_kind kind, const struct event *event)
{
    size_t size = record_size(event, 0);

    record_fill((struct record *)buffer_reserve(records, size), size, kind, event);
    records->length += size;
}

static void give_loss(struct pass *pass, struct buffer *records, struct event_head *loss)
{
    if (loss->type != EVENT_LOSS)
        return;
    give_event(records, RECORD_EVENT, &(struct event){.head = *loss});
    pass->progress->sequence++;
    loss_tally_add(&pass->progress->losses, loss);
    *loss = (struct event_head){0};
}

/* A client is told of a loss that might have been of its events, but not whose it was. */
static bool give_bare_loss(struct pass *pass, struct buffer *records, const struct record *record)
{
    struct filter *rule = pass->subscription->view.filter;
    struct event loss = record_event(record);

    if (!rule || filter_test(rule, &loss, pass->host) == VERDICT_YES)
        return false;
    loss.head.parent = loss.head.pid = loss.head.tid = 0;
    memset(loss.head.trace, 0, sizeof loss.head.trace);
    give_event(records, RECORD_EVENT, &(struct event){.head = loss.head});
    return true;
}

static inline void give_record(struct pass *pass, struct buffer *records,
                               const struct record *record)
{
    pass->progress->sequence++;
    if (record->head.type == EVENT_LOSS) {
        loss_tally_add(&pass->progress->losses, &record->head);
        if (give_bare_loss(pass, records, record))
            return;
    }
    struct record *copy = memcpy(buffer_reserve(records, record->size), record, record->size);

    copy->kind = was_announced(pass->subscription, record) ? RECORD_END : RECORD_EVENT;
    records->length += record->size;
}

/* The view and the narrowing filter may have changed since these were queued. */
static void give_queued(struct pass *pass, struct buffer *records)
{
    struct queue_pool *pool = &pass->subscriptions->pool;
    struct queue *queue = &pass->subscription->queue;
    const struct record *record;

    for (size_t examined = 0; examined < DELIVERY_BYTES && (record = queue_peek(pool, queue)) &&
                              cpu_budget_step(&pass->budget, record->size);
         queue_pop(pool, queue)) {
        if (pass_wants(pass, record, NULL))
            give_record(pass, records, record);
        pass->progress->settled = record->index + 1;
        examined += record->size;
        if (queue_is_at_chunk_end(pool, queue))
            subscription_save(pass->subscriptions, pass->subscription);
    }
}

static void give_from_history(struct pass *pass, struct buffer *records)
{
    uint64_t end = pass->progress->scan_at + DELIVERY_SCAN;
    const struct record *record;

    if (end > pass->history->head)
        end = pass->history->head;
    while (records->length < DELIVERY_BYTES && (record = pass_scan(pass, end))) {
        give_record(pass, records, record);
        pass_step_over(pass, record);
    }
    pass->progress->settled = pass->progress->scan_index;
}

static bool wants_running(struct pass *pass, const struct event *span)
{
    const struct subscription *subscription = pass->subscription;

    return view_shows(&subscription->view, span, pass->host) &&
           cpu_budget_step(&pass->budget, span->fields.length) &&
           filter_passes(subscription->filter, span, pass->host) &&
           filter_passes(subscription->narrowing, span, pass->host);
}

/* Only when every end has been given, so that what was announced and is gone can be forgotten. */
static void give_running(struct pass *pass, struct buffer *records)
{
    struct subscription *subscription = pass->subscription;
    const struct core *core = pass->subscriptions->core;
    const uint64_t *before = subscription->announced;
    size_t count = 0, at = 0, before_count = subscription->announced_count;
    uint64_t *now =
        must_calloc(min_size(running_count(&core->running), ANNOUNCED_MAX), sizeof *now);

    for (const struct running_span *span = core->running.oldest; span; span = span->newer) {
        while (at < before_count && before[at] < span->serial)
            at++;
        if (at < before_count && before[at] == span->serial) {
            now[count++] = before[at++];
        } else if (count + before_count - at < ANNOUNCED_MAX &&
                   records->length < 2 * (size_t)DELIVERY_BYTES) {
            struct event event = span->event;
            event.head.duration = core_span_age(core, span);
            if (wants_running(pass, &event)) {
                give_event(records, RECORD_START, &event);
                now[count++] = span->serial;
            }
        }
    }
    free(subscription->announced);
    subscription->announced = now;
    subscription->announced_count = count;
}

static bool is_up_to_date(const struct pass *pass)
{
    return pass->subscription->queue.record_count == 0 &&
           pass->progress->scan_at == pass->history->head;
}

enum delivery subscription_deliver(struct subscriptions *subscriptions,
                                   struct subscription *subscription, struct buffer *records)
{
    struct pass pass = pass_begin(subscriptions, subscription);

    give_loss(&pass, records, &pass.progress->uncounted_loss);
    give_loss(&pass, records, &pass.progress->counted_loss);
    give_queued(&pass, records);
    if (subscription->queue.record_count == 0)
        give_from_history(&pass, records);
    if (is_up_to_date(&pass))
        give_running(&pass, records);
    pass_end(&pass);
    if (is_up_to_date(&pass) && records->length < 2 * (size_t)DELIVERY_BYTES)
        return DELIVERED_ALL;
    return pass.budget.exhausted ? DELIVERY_RATIONED : DELIVERED_PART;
}
