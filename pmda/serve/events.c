#include "pmda/serve/events.h"

#include "pmda/subscription/delivery.h"

/* For all instances of a metric together. A value's length has only 24 bits. */
#define FETCH_BYTES (4 * MEBIBYTE)

/* A client that comes straight back gets small batches: they stay in every cache on their way, and
 * delay other clients less. Each 8 ns since its last fetch earn it a byte. */
enum {
    NS_PER_BYTE = 8,
    LEAST_BATCH_BYTES = 128 << 10
};

struct chosen_streams {
    const struct reply *reply;
    ARRAY_OF(int) instances;
};

static void choose(void *context, const struct metric_instance *instance)
{
    struct chosen_streams *chosen = context;

    if (reply_wants(chosen->reply, instance->number))
        *ARRAY_PUSH(chosen->instances) = instance->number;
}

static bool names_instances(const struct reply *reply)
{
    return reply->listed && !reply->wants_unlisted;
}

static struct chosen_streams choose_streams(const struct reply *reply, const struct client *client,
                                            enum stream_kind kind)
{
    struct core *core = served.core;
    struct chosen_streams chosen = {.reply = reply};

    lock_take(&core->lock);
    if (names_instances(reply))
        for (int i = 0; i < reply->listed->instances_len && i < SUBSCRIPTIONS_PER_USER; i++)
            streams_reclaim(core->subscriptions, client, kind, reply->listed->instances[i]);
    streams_list(core->subscriptions, client, kind, choose, &chosen);
    lock_release(&core->lock);
    return chosen;
}

static void encode_event(struct batch_writer *writer, const struct clock_gaps *gaps,
                         const struct history_record *record)
{
    struct event event = record_event(record);

    clock_gaps_apply(gaps, &event.head);
    batch_write(writer, &event, record->kind == RECORD_END);
}

static void encode_bundle(struct batch_writer *writer, const struct clock_gaps *gaps,
                          const struct history_record *record)
{
    if (!clock_gaps_reach(gaps, &record->head)) {
        struct event_bundle bundle = record_bundle(record);
        batch_write_bundle(writer, &bundle);
        return;
    }
    struct bundle_cursor cursor = {0};

    for (uint64_t index = record->index; index < record_next_index(record); index++)
        encode_event(writer, gaps, bundle_cursor_at(&cursor, record, index));
    bundle_cursor_free(&cursor);
}

static void encode(struct batch_writer *writer, const struct buffer *records)
{
    struct clock_gaps gaps = clock_gaps(served.core->clock);

    for (size_t at = 0; at < records->length;) {
        const struct history_record *record = (const struct history_record *)(records->data + at);
        (record->kind == RECORD_BUNDLE ? encode_bundle : encode_event)(writer, &gaps, record);
        at += record->size;
    }
}

static struct batch_writer *writer_for(enum stream_kind kind, int domain)
{
    static struct batch_writer *writers[2];
    enum batch_format format = kind == STREAM_PACKED ? BATCH_PACKED : BATCH_RECORDS;

    if (!writers[format])
        writers[format] = batch_writer_new(format, domain);
    return writers[format];
}

static pmValueBlock *next_batch(struct subscription *subscription, struct batch_writer *writer,
                                size_t limit, int64_t deadline)
{
    static struct buffer records;
    struct core *core = served.core;
    struct batch_header header = {
        .stream = subscription->stored->stream,
        .sequence = subscription->progress.sequence, /* which only this thread changes */
        .losses = subscription->progress.losses,
        .time = clock_place_raw(core->clock, clock_raw_now()).time,
    };
    enum delivery_result delivery;

    limit = min_size(limit, LEAST_BATCH_BYTES +
                                (clock_raw_now() - subscription->fetched_at) / NS_PER_BYTE);

    do {
        records.length = 0;
        lock_take(&core->lock);
        subscription_collect(core->subscriptions, subscription);
        delivery = subscription_deliver(core->subscriptions, subscription, &records);
        header.resume = subscription_position(core->subscriptions, subscription);
        lock_release(&core->lock);
        encode(writer, &records);
    } while (delivery == DELIVERED_PART && batch_size(writer) < limit &&
             clock_raw_now() < deadline);
    header.more = delivery != DELIVERED_ALL;

    /* People read records, so those are left out when they would say only that time has passed. */
    bool has_news = batch_size(writer) > 0 || header.more || subscription->fetched_at == 0 ||
                    subscription->terms->kind == STREAM_PACKED;
    subscription->fetched_at = clock_raw_now();
    return batch_finish(writer, has_news ? &header : NULL);
}

void reply_with_events(struct reply *reply, struct client *client, enum stream_kind kind,
                       int domain, int64_t deadline)
{
    static int64_t sent;
    struct core *core = served.core;
    struct chosen_streams chosen = choose_streams(reply, client, kind);
    const int *instances = chosen.instances.items;
    size_t count = chosen.instances.count;

    for (size_t i = 0; i < count; i++) {
        int status;
        lock_take(&core->lock);
        struct subscription *subscription =
            streams_open(core->subscriptions, client, kind, instances[i], &status);
        lock_release(&core->lock);
        if (!subscription) {
            reply->status = status;
            continue;
        }
        subscription->fetched_only_once =
            subscription->terms->phase == PHASE_NAMED && !names_instances(reply);
        pmValueBlock *batch =
            next_batch(subscription, writer_for(kind, domain), FETCH_BYTES / count, deadline);
        sent += batch->vlen;
        reply_add_block(reply, instances[i], batch);
    }
    registry_post_int(METRIC_AGENT_SENT, NULL, sent);
    runners_wake_waiting(served.runners);
    free(chosen.instances.items);
}
