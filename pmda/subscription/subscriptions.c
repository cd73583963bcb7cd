#include "pmda/subscription/subscriptions.h"

#include "pmda/subscription/collection.h"

/* How long logs wait, after a restart, for the clients that they had. */
#define RECONNECT_TIMEOUT (3 * SECOND)

static struct subscriptions_file *file_of(const struct subscriptions *subscriptions)
{
    return (struct subscriptions_file *)subscriptions->file.data;
}

struct subscription *subscriptions_add(struct subscriptions *subscriptions,
                                       const struct subscription_terms *terms, struct error *error)
{
    struct stored_subscription *stored = file_of(subscriptions)->places;

    while (stored->stream != 0)
        stored++;
    *stored = (struct stored_subscription){.terms = *terms};
    struct subscription *subscription = subscription_load(subscriptions, stored, error);
    state_barrier();
    if (subscription)
        subscription->queue.owner = stored->stream = random_id();
    return subscription;
}

static void restore(struct subscriptions *subscriptions, struct stored_subscription *stored)
{
    struct subscription_terms *terms = &stored->terms;
    struct error unused;

    if (!memchr(terms->name, '\0', sizeof terms->name) ||
        !memchr(terms->narrowing, '\0', sizeof terms->narrowing) || terms->phase > PHASE_DORMANT ||
        !subscription_load(subscriptions, stored, &unused)) {
        pmNotifyErr(LOG_WARNING, "a stored subscription is damaged, and is dropped");
        stored->stream = 0;
    } else if (terms->left_at == 0) {
        terms->left_at = time(NULL);
        subscriptions->all[subscriptions->count - 1]->awaited_until =
            clock_raw_now() + RECONNECT_TIMEOUT;
    }
}

/* Reconciles the saved progress with the queue and the history as they were found. */
static void resume(struct subscriptions *subscriptions, struct subscription *subscription,
                   bool same_history)
{
    const struct history *history = subscriptions->history;
    struct subscription_progress *progress = &subscription->progress;
    struct queue *queue = &subscription->queue;

    if (subscription->terms->phase == PHASE_NAMED)
        return;
    if (!same_history) {
        subscription_start_over(subscriptions, subscription);
        return;
    }
    for (const struct history_record *record; (record = queue_peek(&subscriptions->pool, queue)) &&
                                              record_next_index(record) <= progress->settled;)
        queue_pop(&subscriptions->pool, queue);
    if (progress->scan_index > history->next_index || queue->next_index > history->next_index) {
        subscription_seek(subscriptions, subscription, UINT64_MAX);
        return;
    }
    if (subscription->terms->phase == PHASE_DORMANT)
        return;
    if (subscription_queued(subscriptions, subscription) < progress->queued ||
        progress->scan_index < history_oldest_index(history)) {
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
    subscriptions_queue_below(subscriptions, offset);
}

void subscriptions_open(struct subscriptions *subscriptions, const char *directory)
{
    struct history *history = subscriptions->history;
    struct queue *queues[SUBSCRIPTIONS_MAX];

    subscription_file_open(&subscriptions->file, directory);
    struct subscriptions_file *file = file_of(subscriptions);
    for (size_t i = 0; i < SUBSCRIPTIONS_MAX; i++)
        if (file->places[i].stream)
            restore(subscriptions, &file->places[i]);
    queue_pool_open(&subscriptions->pool, directory, queues, list_queues(subscriptions, queues));
    for (size_t i = 0; i < subscriptions->count; i++)
        resume(subscriptions, subscriptions->all[i], file->epoch == history->epoch);
    file->epoch = history->epoch;
    subscriptions->fetched_until = history->tail;
    history->before_eviction = before_eviction;
    history->eviction_context = subscriptions;
}

void subscriptions_close(struct subscriptions *subscriptions)
{
    while (subscriptions->count > 0)
        subscription_unload(subscriptions, subscriptions->all[0]);
    queue_pool_close(&subscriptions->pool);
    bundle_cursor_free(&subscriptions->cursor);
    state_file_close(&subscriptions->file);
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

static void reconfigure(struct subscriptions *subscriptions, struct subscription *subscription,
                        bool is_fallback)
{
    struct subscription_terms *terms = subscription->terms;
    const struct named_subscription *named = named_find(subscriptions->named, terms->name);
    bool is_offered = named || stream_is_single(terms->kind) || request_is(terms->name) ||
                      (terms->kind == STREAM_PACKED && strcmp(terms->name, WHOLE_STREAM) == 0);

    if (!is_offered && !is_fallback) {
        subscription_free(subscriptions, subscription);
        return;
    }
    /* What came under the old filter is judged by it. */
    if (subscription->filter && subscription->filter != subscription->own_filter)
        subscription_read_ahead(subscriptions, subscription);
    subscription_configure(subscriptions, subscription);
    if (is_fallback) {
        /* It keeps its place, to go on from there when the file has been mended. */
        if (!is_offered || subscription->rights.level == ACCESS_NONE)
            subscription_suspend(subscriptions, subscription);
        return;
    }
    terms->durable =
        named && named->durable && (terms->durable || !has_durable_twin(subscriptions, terms));
    if (terms->durable && terms->phase == PHASE_DORMANT)
        subscription_collect(subscriptions, subscription);
}

void subscriptions_configure(struct subscriptions *subscriptions, const struct policy *policy,
                             const struct named_subscriptions *named, bool is_fallback)
{
    subscriptions->policy = policy;
    subscriptions->named = named;
    for (size_t i = subscriptions->count; i-- > 0;)
        reconfigure(subscriptions, subscriptions->all[i], is_fallback);
}

void subscriptions_set_memory(struct subscriptions *subscriptions, size_t memory)
{
    struct queue_pool *pool = &subscriptions->pool;
    struct queue *queues[SUBSCRIPTIONS_MAX];

    while (pool->chunk_count - pool->free_count > memory / CHUNK_SIZE)
        subscriptions_drop_chunk(subscriptions);
    queue_pool_resize(pool, memory, queues, list_queues(subscriptions, queues));
}
