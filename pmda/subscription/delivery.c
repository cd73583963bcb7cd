#include "pmda/subscription/delivery.h"

#include "pmda/subscription/scan.h"

/* Logs wait for a client that takes at least WAIT_RATE bytes a second, which the stock pmlogger
 * does, and that pauses for less than WAIT_PAUSE. Only a private host's owner can make them wait
 * longer than WAIT_LIMIT in all. */
#define WAIT_RATE (2 * MEBIBYTE)
#define WAIT_PAUSE (10 * SECOND)
#define WAIT_LIMIT (60 * SECOND)

enum {
    ANNOUNCED_MAX = 4096,
    DELIVERY_BYTES = 256 << 10, /* given in one call */
    DELIVERY_SCAN = 1 << 20,    /* examined in one call */
    DELIVERY_STEPS = 8192,      /* the same in records */
};

static void deliver_event(struct buffer *records, enum record_kind kind, const struct event *event)
{
    size_t size = record_size(event, 0);

    record_fill((struct history_record *)buffer_reserve(records, size), size, kind, event);
    records->length += size;
}

static void deliver_loss(struct history_scan *scan, struct buffer *records, struct event_head *loss)
{
    if (loss->type != EVENT_LOSS)
        return;
    deliver_event(records, RECORD_EVENT, &(struct event){.head = *loss});
    scan->progress->sequence++;
    loss_tally_add(&scan->progress->losses, loss);
    *loss = (struct event_head){0};
}

/* A client is told of a loss that might have been of its events, but not whose it was. */
static bool deliver_bare_loss(struct history_scan *scan, struct buffer *records,
                              const struct history_record *record)
{
    struct filter *rule = scan->subscription->rights.filter;
    struct event loss = record_event(record);

    if (!rule || filter_test(rule, &loss, scan->subscriptions->host) == VERDICT_YES)
        return false;
    loss.head.parent = loss.head.pid = loss.head.tid = 0;
    memset(loss.head.trace, 0, sizeof loss.head.trace);
    deliver_event(records, RECORD_EVENT, &(struct event){.head = loss.head});
    return true;
}

static inline void deliver_record(struct history_scan *scan, struct buffer *records,
                                  const struct history_record *record)
{
    scan->progress->sequence += record_count_from(record, 0);
    if (record->head.type == EVENT_LOSS) {
        loss_tally_add(&scan->progress->losses, &record->head);
        if (deliver_bare_loss(scan, records, record))
            return;
    }
    struct history_record *copy =
        memcpy(buffer_reserve(records, record->size), record, record->size);

    if (record->kind == RECORD_END && !was_announced(scan->subscription, record))
        copy->kind = RECORD_EVENT;
    records->length += record->size;
}

/* The rights and the narrowing filter may have changed since these were queued. */
static void deliver_queued(struct history_scan *scan, struct buffer *records)
{
    struct queue_pool *pool = &scan->subscriptions->pool;
    struct queue *queue = &scan->subscription->queue;
    const struct history_record *record;

    for (size_t examined = 0; examined < DELIVERY_BYTES && (record = queue_peek(pool, queue));) {
        const struct history_record *part = scan_part(scan, record, scan->progress->settled, NULL);
        if (!cpu_budget_step(&scan->budget, part->size))
            break;
        if (scan_wants(scan, part, NULL))
            deliver_record(scan, records, part);
        scan->progress->settled = record_next_index(part);
        examined += part->size;
        if (scan->progress->settled < record_next_index(record))
            continue;
        if (queue_is_at_chunk_end(pool, queue))
            subscription_save(scan->subscriptions, scan->subscription);
        queue_pop(pool, queue);
    }
}

static void deliver_from_history(struct history_scan *scan, struct buffer *records)
{
    uint64_t end = scan->progress->scan_at + DELIVERY_SCAN;
    const struct history_record *record;

    if (end > scan->history->head)
        end = scan->history->head;
    while (records->length < DELIVERY_BYTES && (record = scan_next(scan, end))) {
        deliver_record(scan, records, record);
        scan_step_over(scan, record);
    }
    scan->progress->settled = scan->progress->scan_index;
}

static bool wants_running(struct history_scan *scan, const struct event *span)
{
    const struct subscription *subscription = scan->subscription;

    return rights_show_event(&subscription->rights, span) &&
           cpu_budget_step(&scan->budget, span->fields.length) &&
           filter_passes(subscription->filter, span, subscription->rights.host) &&
           filter_passes(subscription->narrowing, span, subscription->rights.host);
}

/* Only when every end has been given, so that what was announced and is gone can be forgotten. */
static void deliver_running(struct history_scan *scan, struct buffer *records)
{
    struct subscription *subscription = scan->subscription;
    const struct subscriptions *subscriptions = scan->subscriptions;
    const uint64_t *before = subscription->announced;
    size_t count = 0, at = 0, before_count = subscription->announced_count;
    uint64_t *now =
        must_calloc(min_size(running_count(subscriptions->running), ANNOUNCED_MAX), sizeof *now);

    for (const struct running_span *span = subscriptions->running->oldest; span;
         span = span->newer) {
        while (at < before_count && before[at] < span->serial)
            at++;
        if (at < before_count && before[at] == span->serial) {
            now[count++] = before[at++];
        } else if (count + before_count - at < ANNOUNCED_MAX &&
                   records->length < 2 * (size_t)DELIVERY_BYTES) {
            struct event event = span->event;
            event.head.duration = subscriptions->span_age(subscriptions->span_context, span);
            if (wants_running(scan, &event)) {
                deliver_event(records, RECORD_START, &event);
                now[count++] = span->serial;
            }
        }
    }
    free(subscription->announced);
    subscription->announced = now;
    subscription->announced_count = count;
}

static bool is_up_to_date(const struct history_scan *scan)
{
    return scan->subscription->queue.record_count == 0 &&
           scan->progress->scan_at == scan->history->head;
}

/* The client has taken, or its filter has passed over, `bytes` of records. */
static void extend_wait(struct subscription *subscription, size_t bytes, bool is_up_to_date)
{
    int64_t now = clock_raw_now();
    int64_t earned = is_up_to_date || !subscription->awaited_until
                         ? WAIT_PAUSE
                         : (int64_t)(bytes * SECOND / WAIT_RATE);

    subscription->awaited_until =
        min_i64(now + WAIT_PAUSE, max_i64(now, subscription->awaited_until) + earned);
}

enum delivery_result subscription_deliver(struct subscriptions *subscriptions,
                                          struct subscription *subscription, struct buffer *records)
{
    struct history_scan scan = scan_begin(subscriptions, subscription);
    uint64_t from = scan.progress->scan_at;
    size_t before = records->length;

    scan.opens_bundles = subscription->terms->kind != STREAM_PACKED;
    scan.steps_left = DELIVERY_STEPS;
    deliver_loss(&scan, records, &scan.progress->uncounted_loss);
    deliver_loss(&scan, records, &scan.progress->counted_loss);
    deliver_queued(&scan, records);
    size_t from_queue = records->length - before;
    if (subscription->queue.record_count == 0)
        deliver_from_history(&scan, records);
    deliver_loss(&scan, records, &scan.progress->uncounted_loss); /* of abandoned matches */
    if (is_up_to_date(&scan))
        deliver_running(&scan, records);
    scan_end(&scan);
    extend_wait(subscription,
                max_i64((int64_t)(from_queue + scan.progress->scan_at - from),
                        (int64_t)(records->length - before)),
                is_up_to_date(&scan));
    if (scan.progress->scan_at > subscriptions->fetched_until)
        subscriptions->fetched_until = scan.progress->scan_at;
    if (is_up_to_date(&scan) && records->length < 2 * (size_t)DELIVERY_BYTES)
        return DELIVERED_ALL;
    return scan.budget.exhausted ? DELIVERY_THROTTLED : DELIVERED_PART;
}

static bool is_owners(const struct subscriptions *subscriptions,
                      const struct subscription *subscription)
{
    const struct identity *who = &subscription->terms->who;

    return who->uid == subscriptions->policy->special.owner &&
           policy_is_admin(subscriptions->policy, who);
}

bool subscriptions_hold_log(const struct subscriptions *subscriptions, uint32_t audience,
                            size_t allowed, int64_t waited)
{
    struct event any_line = {
        .head = {
            .type = EVENT_LOSS, .source = SOURCE_LOG, .uid = UID_UNKNOWN, .audience = audience}};
    int64_t now = clock_raw_now();

    for (size_t i = 0; i < subscriptions->count; i++) {
        const struct subscription *subscription = subscriptions->all[i];
        if (subscription->terms->phase == PHASE_COLLECTING && now < subscription->awaited_until &&
            subscriptions->history->head - subscription->progress.scan_at > allowed &&
            (waited < WAIT_LIMIT || is_owners(subscriptions, subscription)) &&
            rights_show_event(&subscription->rights, &any_line))
            return true;
    }
    return false;
}
