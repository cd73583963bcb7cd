#include "pmda/subscription.h"

#include <stdlib.h>

enum {
    SCAN_STEP = 64 << 10,       /* of history, before a filter is worth starting */
    READ_AHEAD_CHUNKS = 16,     /* how far a queue is filled while the history still has it all */
    DELIVERY_BYTES = 256 << 10, /* given in one call */
    DELIVERY_SCAN = 1 << 20,    /* examined in one call */
};

/* Moving records for one subscription, once. */
struct pass {
    struct subscriptions *subscriptions;
    struct subscription *subscription;
    struct progress *progress;
    const struct history *history;
    struct text host;
    struct effort effort;
};

static bool has_filter(const struct subscription *subscription)
{
    return subscription->filter || subscription->narrowing;
}

static struct pass begin_pass(struct subscriptions *subscriptions,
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
        .effort = effort_begin(chosen_by_client ? credit : NULL, &subscription->costly),
    };
}

static void end_pass(struct pass *pass)
{
    effort_end(&pass->effort);
    subscription_save(pass->subscriptions, pass->subscription);
}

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

/* `when` gives the time range. */
static void add_loss(struct subscriptions *subscriptions, struct subscription *subscription,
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
    add_loss(subscriptions, subscription, cause, count, &when);
}

void subscription_seek(struct subscriptions *subscriptions, struct subscription *subscription,
                       uint64_t index)
{
    const struct history *history = &subscriptions->core->history;
    uint64_t oldest = history_index_at(history, history->tail);
    struct progress *progress = &subscription->progress;

    if (index < oldest) {
        bool countable = subscription->view.sight == SEES_ALL && !has_filter(subscription) &&
                         !history_has_dropped_loss(history, index);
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

static int compare_serials(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

    return (a > b) - (a < b);
}

static bool was_announced(const struct subscription *subscription, const struct record *record)
{
    return record->kind == RECORD_END && subscription->announced_count > 0 &&
           bsearch(record_trailer(record, sizeof(uint64_t)), subscription->announced,
                   subscription->announced_count, sizeof(uint64_t), compare_serials);
}

/* The view comes first, so that a filter never runs on what its client may not see. */
static inline bool is_wanted(const struct pass *pass, const struct record *record,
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

static void step_over(struct progress *progress, const struct record *record)
{
    progress->scan_at += record->size;
    if (record->kind != RECORD_START && record->index >= progress->scan_index)
        progress->scan_index = record->index + 1;
}

/* The next wanted record below `end`, not yet stepped over. NULL if there is none, or if the
 * filter has used its ration. */
static inline const struct record *scan(struct pass *pass, uint64_t end)
{
    struct progress *progress = pass->progress;

    while (progress->scan_at < end) {
        const struct record *record = history_at(pass->history, progress->scan_at);
        if (record->kind != RECORD_START && record->index >= progress->scan_index) {
            if (!effort_step(&pass->effort, record->size))
                return NULL;
            if (is_wanted(pass, record, pass->subscription->filter))
                return record;
        }
        step_over(progress, record);
    }
    return NULL;
}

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
        add_loss(subscriptions, longest, LOSS_CLIENT_SLOW,
                 record->head.type == EVENT_LOSS ? record->head.count : 1, &record->head);
        longest->progress.settled = record->index + 1;
        last = queue_is_at_chunk_end(pool, &longest->queue);
        if (last)
            subscription_save(subscriptions, longest);
    }
}

static void read_ahead(struct subscriptions *subscriptions, struct subscription *subscription,
                       size_t most_chunks, size_t spare)
{
    struct pass pass = begin_pass(subscriptions, subscription);
    const struct record *record;

    while (subscription->queue.chunk_count < most_chunks &&
           (record = scan(&pass, pass.history->head)) &&
           queue_push(&subscriptions->pool, &subscription->queue, record, spare))
        step_over(pass.progress, record);
    end_pass(&pass);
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
        bool selects = has_filter(subscription) || subscription->view.sight != SEES_ALL;
        if (subscription->terms->phase == PHASE_COLLECTING && selects &&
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
            add_loss(pass->subscriptions, pass->subscription, LOSS_AGENT_LIMIT, COUNT_UNKNOWN,
                     &record->head);
        step_over(pass->progress, record);
    }
}

void subscriptions_rescue(struct subscriptions *subscriptions, uint64_t offset)
{
    for (size_t i = 0; i < subscriptions->count; i++) {
        struct subscription *subscription = subscriptions->all[i];
        if (subscription->terms->phase != PHASE_COLLECTING ||
            subscription->progress.scan_at >= offset)
            continue;
        struct pass pass = begin_pass(subscriptions, subscription);
        for (const struct record *record; (record = scan(&pass, offset));) {
            while (!queue_push(&subscriptions->pool, &subscription->queue, record, 0))
                subscriptions_shed(subscriptions);
            step_over(pass.progress, record);
        }
        skip_unfiltered(&pass, offset);
        end_pass(&pass);
    }
}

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
    if (record->head.type == EVENT_LOSS && give_bare_loss(pass, records, record))
        return;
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
                              effort_step(&pass->effort, record->size);
         queue_pop(pool, queue)) {
        if (is_wanted(pass, record, NULL))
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
    while (records->length < DELIVERY_BYTES && (record = scan(pass, end))) {
        give_record(pass, records, record);
        step_over(pass->progress, record);
    }
    pass->progress->settled = pass->progress->scan_index;
}

static bool wants_running(struct pass *pass, const struct event *span)
{
    const struct subscription *subscription = pass->subscription;

    return view_shows(&subscription->view, span, pass->host) &&
           effort_step(&pass->effort, span->fields.length) &&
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
    struct pass pass = begin_pass(subscriptions, subscription);

    give_loss(&pass, records, &pass.progress->uncounted_loss);
    give_loss(&pass, records, &pass.progress->counted_loss);
    give_queued(&pass, records);
    if (subscription->queue.record_count == 0)
        give_from_history(&pass, records);
    if (is_up_to_date(&pass))
        give_running(&pass, records);
    end_pass(&pass);
    if (is_up_to_date(&pass) && records->length < 2 * (size_t)DELIVERY_BYTES)
        return DELIVERED_ALL;
    return pass.effort.exhausted ? DELIVERY_RATIONED : DELIVERED_PART;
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
