#include "pmda/subscription/subscription.h"

#include <stdlib.h>

static struct subscriptions_file *file_of(const struct subscriptions *subscriptions)
{
    return (struct subscriptions_file *)subscriptions->file.data;
}

static void retire_filter(struct subscriptions *subscriptions, struct filter *filter)
{
    subscriptions->abandoned_matches += filter_abandoned_matches(filter);
    filter_free(filter);
}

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

static void apply_policy(const struct policy *policy, struct subscription *subscription)
{
    const struct named_subscription *named = policy_find_named(policy, subscription->terms->name);

    view_free(&subscription->view);
    subscription->view = policy_view(policy, &subscription->terms->who);
    subscription->filter = named ? named->filter : subscription->own_filter;
}

static struct subscription *take_up(struct subscriptions *subscriptions,
                                    struct stored_subscription *stored, struct filter *filter)
{
    struct subscription *subscription = must_calloc(1, sizeof *subscription);

    *subscription = (struct subscription){
        .stored = stored,
        .terms = &stored->terms,
        .progress = stored->saved[stored->saves % 2],
        .own_filter = filter,
        .costly = filter_has_patterns(filter),
        .queue.owner = stored->stream,
    };
    return subscriptions->all[subscriptions->count++] = subscription;
}

struct subscription *subscription_new(struct subscriptions *subscriptions,
                                      const struct subscription_terms *terms, struct error *error)
{
    struct stored_subscription *stored = file_of(subscriptions)->places;
    struct filter *filter;

    if (!compile_request(terms->name, &filter, error))
        return NULL;
    while (stored->stream != 0)
        stored++;
    *stored = (struct stored_subscription){.terms = *terms};
    state_barrier();
    stored->stream = random_name();
    struct subscription *subscription = take_up(subscriptions, stored, filter);
    apply_policy(subscriptions->policy, subscription);
    return subscription;
}

static void release(struct subscriptions *subscriptions, struct subscription *subscription)
{
    retire_filter(subscriptions, subscription->own_filter);
    retire_filter(subscriptions, subscription->narrowing);
    view_free(&subscription->view);
    free(subscription->announced);
    free(subscription);
}

void subscription_free(struct subscriptions *subscriptions, struct subscription *subscription)
{
    size_t i = 0;

    while (subscriptions->all[i] != subscription)
        i++;
    subscriptions->count--;
    memmove(&subscriptions->all[i], &subscriptions->all[i + 1],
            (subscriptions->count - i) * sizeof *subscriptions->all);
    subscription->stored->stream = 0;
    queue_clear(&subscriptions->pool, &subscription->queue);
    release(subscriptions, subscription);
}

bool subscription_narrow(struct subscriptions *subscriptions, struct subscription *subscription,
                         const char *filter, struct error *error)
{
    struct filter *narrowing;

    if (!compile(filter, &narrowing, error))
        return false;
    retire_filter(subscriptions, subscription->narrowing);
    subscription->narrowing = narrowing;
    subscription->costly |= filter_has_patterns(narrowing);
    snprintf(subscription->terms->narrowing, sizeof subscription->terms->narrowing, "%s", filter);
    return true;
}

/* For a position in a history that is no more. */
static void start_over(struct subscriptions *subscriptions, struct subscription *subscription)
{
    const struct history *history = &subscriptions->core->history;

    subscription_note_loss(subscriptions, subscription, LOSS_HISTORY_GONE, COUNT_UNKNOWN);
    subscription_seek(subscriptions, subscription, history_index_at(history, history->tail));
}

static void start(struct subscriptions *subscriptions, struct subscription *subscription)
{
    const struct history *history = &subscriptions->core->history;
    struct request request = {.start = START_NOW};
    struct error unused;

    if (request_is(subscription->terms->name))
        request_parse(subscription->terms->name, &request, &unused);
    if (request.start == START_NOW)
        subscription_seek(subscriptions, subscription, history->next_index);
    else if (request.start == START_RECENT)
        subscription_seek(subscriptions, subscription, history_index_at(history, history->tail));
    else if (request.position.epoch == history->epoch)
        subscription_seek(subscriptions, subscription, request.position.index);
    else
        start_over(subscriptions, subscription);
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

void subscription_rest(struct subscriptions *subscriptions, struct subscription *subscription)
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

static bool ends_within(const char *text, size_t size)
{
    return memchr(text, '\0', size) != NULL;
}

static void recover_one(struct subscriptions *subscriptions, struct stored_subscription *stored)
{
    struct subscription_terms *terms = &stored->terms;
    struct filter *filter;
    struct error error;

    if (!ends_within(terms->name, sizeof terms->name) ||
        !ends_within(terms->narrowing, sizeof terms->narrowing) || terms->phase > PHASE_DORMANT ||
        !compile_request(terms->name, &filter, &error)) {
        pmNotifyErr(LOG_WARNING, "a stored subscription is damaged, and is dropped");
        stored->stream = 0;
        return;
    }
    if (terms->left_at == 0)
        terms->left_at = time(NULL);
    compile(terms->narrowing, &take_up(subscriptions, stored, filter)->narrowing, &error);
}

/* Squares the saved progress with the queue and the history as they were found. */
static void resume(struct subscriptions *subscriptions, struct subscription *subscription,
                   bool same_history)
{
    const struct history *history = &subscriptions->core->history;
    struct progress *progress = &subscription->progress;
    struct queue *queue = &subscription->queue;

    if (subscription->terms->phase == PHASE_NAMED)
        return;
    if (!same_history) {
        start_over(subscriptions, subscription);
        return;
    }
    for (const struct record *record;
         (record = queue_peek(&subscriptions->pool, queue)) && record->index < progress->settled;)
        queue_pop(&subscriptions->pool, queue);
    if (progress->scan_index > history->next_index || queue->next_index > history->next_index) {
        subscription_seek(subscriptions, subscription, UINT64_MAX);
        return;
    }
    if (subscription->terms->phase == PHASE_DORMANT)
        return;
    if (queue->record_count < progress->queued ||
        progress->scan_index < history_index_at(history, history->tail)) {
        /* Some of its records did not reach the disk; the history may still have them. */
        subscription_seek(subscriptions, subscription, progress->settled);
    } else {
        /* The offset is not to be trusted, and records are skipped by their index anyway. */
        progress->scan_at = history->tail;
        if (queue->next_index > progress->scan_index)
            progress->scan_index = queue->next_index;
    }
}

static size_t list_queues(struct subscriptions *subscriptions, struct queue **queues)
{
    for (size_t i = 0; i < subscriptions->count; i++)
        queues[i] = &subscriptions->all[i]->queue;
    return subscriptions->count;
}

static void before_eviction(void *subscriptions, uint64_t offset)
{
    subscriptions_rescue(subscriptions, offset);
}

struct subscriptions *subscriptions_open(struct core *core, const char *directory, size_t memory)
{
    struct subscriptions *subscriptions = must_calloc(1, sizeof *subscriptions);
    struct queue *queues[SUBSCRIPTIONS_MAX];

    subscriptions->core = core;
    subscription_file_open(&subscriptions->file, directory);
    for (size_t i = 0; i < SUBSCRIPTIONS_MAX; i++)
        if (file_of(subscriptions)->places[i].stream)
            recover_one(subscriptions, &file_of(subscriptions)->places[i]);
    queue_pool_open(&subscriptions->pool, directory, memory, queues,
                    list_queues(subscriptions, queues));
    for (size_t i = 0; i < subscriptions->count; i++)
        resume(subscriptions, subscriptions->all[i],
               file_of(subscriptions)->epoch == core->history.epoch);
    file_of(subscriptions)->epoch = core->history.epoch;
    core->history.before_eviction = before_eviction;
    core->history.eviction_context = subscriptions;
    return subscriptions;
}

void subscriptions_close(struct subscriptions *subscriptions)
{
    for (size_t i = 0; i < subscriptions->count; i++)
        release(subscriptions, subscriptions->all[i]);
    queue_pool_close(&subscriptions->pool);
    state_file_close(&subscriptions->file);
    free(subscriptions);
}

static bool is_still_offered(const struct policy *policy, const struct subscription_terms *terms)
{
    return terms->kind == STREAM_EVENTS || request_is(terms->name) ||
           policy_find_named(policy, terms->name) ||
           (terms->kind == STREAM_PACKED && strcmp(terms->name, WHOLE_STREAM) == 0);
}

static bool has_durable_twin(const struct subscriptions *subscriptions,
                             const struct subscription_terms *terms)
{
    for (size_t i = 0; i < subscriptions->count; i++) {
        const struct subscription_terms *other = subscriptions->all[i]->terms;
        if (other->kind == terms->kind && other->instance == terms->instance &&
            terms_are_durable_for(other, &terms->who))
            return true;
    }
    return false;
}

static void follow_policy(struct subscriptions *subscriptions, struct subscription *subscription,
                          const struct policy *policy)
{
    struct subscription_terms *terms = subscription->terms;
    const struct named_subscription *named = policy_find_named(policy, terms->name);

    /* What came under the old filter is judged by it. */
    if (subscriptions->policy && subscription->filter != subscription->own_filter)
        subscription_read_ahead(subscriptions, subscription);
    apply_policy(policy, subscription);
    if (policy->stands_in) {
        /* It keeps its place, to go on from there when the file has been mended. */
        if (!is_still_offered(policy, terms) || subscription->view.sight == SEES_NONE)
            subscription_rest(subscriptions, subscription);
        return;
    }
    terms->durable =
        named && named->durable && (terms->durable || !has_durable_twin(subscriptions, terms));
    if (terms->durable && terms->phase == PHASE_DORMANT)
        subscription_collect(subscriptions, subscription);
}

void subscriptions_set_policy(struct subscriptions *subscriptions, const struct policy *policy)
{
    for (size_t i = subscriptions->count; i-- > 0;) {
        struct subscription *subscription = subscriptions->all[i];
        if (policy->stands_in || is_still_offered(policy, subscription->terms))
            follow_policy(subscriptions, subscription, policy);
        else
            subscription_free(subscriptions, subscription);
    }
    subscriptions->policy = policy;
}

void subscriptions_set_memory(struct subscriptions *subscriptions, size_t memory)
{
    struct queue_pool *pool = &subscriptions->pool;
    struct queue *queues[SUBSCRIPTIONS_MAX];

    while (pool->chunk_count - pool->free_count > memory / CHUNK_SIZE)
        subscriptions_shed(subscriptions);
    queue_pool_resize(pool, memory, queues, list_queues(subscriptions, queues));
}

uint64_t subscriptions_abandoned_matches(const struct subscriptions *subscriptions)
{
    uint64_t total = subscriptions->abandoned_matches;

    for (size_t i = 0; i < subscriptions->count; i++)
        total += filter_abandoned_matches(subscriptions->all[i]->own_filter) +
                 filter_abandoned_matches(subscriptions->all[i]->narrowing);
    return total;
}
