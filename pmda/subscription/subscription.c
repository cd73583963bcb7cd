#include "pmda/subscription/subscription.h"

static bool is_blank(const char *text)
{
    return !text[strspn(text, " \t\r\n")];
}

/* Blank text gives no filter, which is quicker and lets loss be counted exactly. */
static bool compile(const char *text, struct filter **filter, struct error *error)
{
    *filter = is_blank(text) ? NULL : filter_compile(text, error);
    return *filter || is_blank(text);
}

static bool compile_request(const char *name, struct filter **filter, struct error *error)
{
    struct request request;

    *filter = NULL;
    if (!request_is(name))
        return true;
    if (!request_parse(name, &request, error))
        return false;
    bool valid = compile(request.filter, filter, error);
    free(request.filter);
    return valid;
}

struct subscription *subscription_load(struct subscriptions *subscriptions,
                                       struct stored_subscription *stored, struct error *error)
{
    struct filter *filter;

    if (!compile_request(stored->terms.name, &filter, error))
        return NULL;
    struct subscription *subscription = must_calloc(1, sizeof *subscription);

    *subscription = (struct subscription){
        .stored = stored,
        .terms = &stored->terms,
        .progress = stored->saved[stored->saves % 2],
        .own_filter = filter,
        .costly = filter_has_patterns(filter),
        .queue.owner = stored->stream,
    };
    compile(stored->terms.narrowing, &subscription->narrowing, error);
    return subscriptions->all[subscriptions->count++] = subscription;
}

void subscription_unload(struct subscriptions *subscriptions, struct subscription *subscription)
{
    size_t i = 0;

    while (subscriptions->all[i] != subscription)
        i++;
    subscriptions->count--;
    memmove(&subscriptions->all[i], &subscriptions->all[i + 1],
            (subscriptions->count - i) * sizeof *subscriptions->all);
    filter_free(subscription->own_filter);
    filter_free(subscription->narrowing);
    rights_free(&subscription->rights);
    free(subscription->announced);
    free(subscription);
}

void subscription_free(struct subscriptions *subscriptions, struct subscription *subscription)
{
    subscription->stored->stream = 0;
    queue_clear(&subscriptions->pool, &subscription->queue);
    subscription_unload(subscriptions, subscription);
}

void subscription_configure(const struct subscriptions *subscriptions,
                            struct subscription *subscription)
{
    const struct subscription_terms *terms = subscription->terms;
    const struct named_subscription *named = named_find(subscriptions->named, terms->name);

    rights_free(&subscription->rights);
    subscription->rights = rights_of(subscriptions->policy, &terms->who, subscriptions->host);
    subscription->filter = named ? named->filter : subscription->own_filter;
}

bool subscription_narrow(struct subscription *subscription, const char *filter, struct error *error)
{
    struct filter *narrowing;

    if (!compile(filter, &narrowing, error))
        return false;
    filter_free(subscription->narrowing);
    subscription->narrowing = narrowing;
    subscription->costly |= filter_has_patterns(narrowing);
    snprintf(subscription->terms->narrowing, sizeof subscription->terms->narrowing, "%s", filter);
    return true;
}

/* A record is settled and saved before it is popped, since that may free its chunk. A bundle may be
 * settled in part. */
uint64_t subscription_queued(const struct subscriptions *subscriptions,
                             const struct subscription *subscription)
{
    const struct history_record *oldest = queue_peek(&subscriptions->pool, &subscription->queue);

    return oldest ? subscription->queue.record_count - record_count_from(oldest, 0) +
                        record_count_from(oldest, subscription->progress.settled)
                  : 0;
}

void subscription_save(const struct subscriptions *subscriptions, struct subscription *subscription)
{
    struct stored_subscription *stored = subscription->stored;

    subscription->progress.queued = subscription_queued(subscriptions, subscription);
    if (memcmp(&stored->saved[stored->saves % 2], &subscription->progress,
               sizeof subscription->progress) == 0)
        return;
    stored->saved[(stored->saves + 1) % 2] = subscription->progress;
    state_barrier();
    stored->saves++;
    state_barrier();
}

/* Adds to the report that is waiting for the client, and returns whether that is new. */
static bool report_loss(struct subscription *subscription, enum loss_cause cause, int64_t count,
                        const struct event_head *when)
{
    struct subscription_progress *progress = &subscription->progress;
    struct event_head *loss = count < 0 ? &progress->uncounted_loss : &progress->counted_loss;
    bool is_new = loss->type != EVENT_LOSS;
    /* A span is missed when it ends. */
    int64_t to = wrapping_add(when->time, when->duration);
    int64_t from = when->type == EVENT_SPAN ? to : when->time;

    if (is_new)
        *loss = (struct event_head){.type = EVENT_LOSS,
                                    .cause = cause,
                                    .uid = UID_UNKNOWN,
                                    .time = from,
                                    .clock = when->clock};
    to = max_i64(to, wrapping_add(loss->time, loss->duration));
    loss->time = min_i64(loss->time, from);
    loss->duration = wrapping_sub(to, loss->time);
    loss->count = count < 0 ? COUNT_UNKNOWN : wrapping_add(loss->count, count);
    return is_new;
}

void subscription_add_loss(struct subscriptions *subscriptions, struct subscription *subscription,
                           enum loss_cause cause, int64_t count, const struct event_head *when)
{
    bool is_new = report_loss(subscription, cause, count, when);

    /* What a dropped report of loss stood for is in weave.lost already. */
    if (count < 0 ? !is_new : when->type == EVENT_LOSS)
        return;
    if (subscription->connected || subscription->terms->durable)
        hits_count_loss(subscriptions->hits, cause, count);
    else if (count < 0)
        subscription->deferred_uncounted = true;
    else
        subscription->deferred_records += count;
}

/* The time from which the history is whole, or else the present. */
static struct event_head end_of_dropped(const struct subscriptions *subscriptions,
                                        const struct subscription *subscription)
{
    int64_t wall = history_dropped_until(subscriptions->history);

    /* It is the time of an event, which may be another user's. */
    if (wall && subscription->rights.level != ACCESS_ALL)
        wall += SECOND - wall % SECOND;
    struct placed_time placed = wall ? clock_place_wall(subscriptions->clock, wall)
                                     : clock_place_raw(subscriptions->clock, clock_raw_now());
    return (struct event_head){.time = placed.time, .clock = placed.tag};
}

static void lose_history(struct subscriptions *subscriptions, struct subscription *subscription,
                         int64_t count)
{
    struct event_head when = end_of_dropped(subscriptions, subscription);

    subscription_add_loss(subscriptions, subscription, LOSS_HISTORY_GONE, count, &when);
}

void subscription_seek(struct subscriptions *subscriptions, struct subscription *subscription,
                       uint64_t index)
{
    const struct history *history = subscriptions->history;
    uint64_t oldest = history_oldest_index(history);
    struct subscription_progress *progress = &subscription->progress;

    if (index < oldest) {
        bool countable =
            subscription_takes_all(subscription) && !history_has_dropped_loss(history, index);
        lose_history(subscriptions, subscription,
                     countable ? (int64_t)(oldest - index) : COUNT_UNKNOWN);
        index = oldest;
    } else if (index > history->next_index) {
        /* The host crashed before the end of the history reached the disk. */
        lose_history(subscriptions, subscription, COUNT_UNKNOWN);
        index = history->next_index;
    }
    queue_clear(&subscriptions->pool, &subscription->queue);
    progress->scan_at = index < history->next_index ? history->tail : history->head;
    progress->settled = progress->scan_index = index;
    subscription_save(subscriptions, subscription);
}

void subscription_start_over(struct subscriptions *subscriptions, struct subscription *subscription)
{
    lose_history(subscriptions, subscription, COUNT_UNKNOWN);
    subscription_seek(subscriptions, subscription, history_oldest_index(subscriptions->history));
}

/* This is no failure of the agent's, so weave.lost does not count it. */
static void report_if_dropped_since(struct subscriptions *subscriptions,
                                    struct subscription *subscription, int64_t since)
{
    struct event_head when = end_of_dropped(subscriptions, subscription);

    if (!history_dropped_until(subscriptions->history) || when.time < since)
        return;
    when.duration = when.time - since;
    when.time = since;
    report_loss(subscription, LOSS_HISTORY_GONE, COUNT_UNKNOWN, &when);
}

static void start(struct subscriptions *subscriptions, struct subscription *subscription)
{
    const struct history *history = subscriptions->history;
    struct request request = {.start = START_NOW};
    struct error unused;

    if (request_is(subscription->terms->name))
        request_parse(subscription->terms->name, &request, &unused);
    if (request.start == START_SINCE)
        report_if_dropped_since(subscriptions, subscription, request.since);
    if (request.start == START_NOW)
        subscription_seek(subscriptions, subscription, history->next_index);
    else if (request.start != START_AT)
        subscription_seek(subscriptions, subscription, history_oldest_index(history));
    else if (request.position.epoch == history->epoch)
        subscription_seek(subscriptions, subscription, request.position.index);
    else
        subscription_start_over(subscriptions, subscription);
    free(request.filter);
}

void subscription_collect(struct subscriptions *subscriptions, struct subscription *subscription)
{
    if (subscription->terms->phase == PHASE_NAMED)
        start(subscriptions, subscription);
    else if (subscription->terms->phase == PHASE_DORMANT)
        subscription_seek(subscriptions, subscription, subscription->progress.settled);
    subscription->terms->phase = PHASE_COLLECTING;
}

void subscription_suspend(struct subscriptions *subscriptions, struct subscription *subscription)
{
    if (subscription->terms->phase != PHASE_COLLECTING)
        return;
    subscription->progress.settled = subscription_position(subscriptions, subscription).index;
    subscription_save(subscriptions, subscription);
    subscription->terms->phase = PHASE_DORMANT;
    queue_clear(&subscriptions->pool, &subscription->queue);
    free(subscription->announced);
    subscription->announced = NULL;
    subscription->announced_count = 0;
}

struct position subscription_position(const struct subscriptions *subscriptions,
                                      const struct subscription *subscription)
{
    const struct history_record *next = queue_peek(&subscriptions->pool, &subscription->queue);
    const struct subscription_progress *progress = &subscription->progress;

    return (struct position){subscriptions->history->epoch,
                             next ? record_next_index(next) -
                                        record_count_from(next, progress->settled)
                                  : progress->scan_index};
}

uint64_t subscription_backlog(const struct subscriptions *subscriptions,
                              const struct subscription *subscription)
{
    const struct subscription_progress *progress = &subscription->progress;

    return subscription_queued(subscriptions, subscription) + subscriptions->history->next_index -
           progress->scan_index + (progress->counted_loss.type == EVENT_LOSS) +
           (progress->uncounted_loss.type == EVENT_LOSS);
}
