#include "client/trigger/lookback.h"

/* A value's length has 24 bits. */
#define RUNNING_BATCH_BYTES MEBIBYTE

struct running_span {
    struct event event;
    char text[];
};

void lookback_init(struct lookback *lookback, struct lookback_pool *pool)
{
    *lookback = (struct lookback){.dropped_until = TIME_MIN,
                                  .pool = pool,
                                  .whole = &lookback->first,
                                  .reader = batch_reader_new(),
                                  .running.value_size = sizeof(struct running_span *)};
}

/* `sign` is 1 or -1. */
static void count_bytes(struct lookback *lookback, size_t *part, size_t bytes, int sign)
{
    *part += sign * bytes;
    lookback->pool->used += sign * bytes;
}

static void count_fetch(struct lookback *lookback, const struct held_fetch *held, int sign)
{
    count_bytes(lookback, &lookback->other_bytes, held->counter_bytes, sign);
    if (!held->fetched.batch)
        return;
    count_bytes(lookback, &lookback->batch_bytes, held->fetched.batch->vlen, sign);
    lookback->events += sign * held->summary.count.events;
}

static size_t span_size(const struct event *event)
{
    return sizeof(struct running_span) + event->name.length + event->fields.length;
}

static void forget_span(struct lookback *lookback, uint32_t number)
{
    struct running_span **span = table_value(&lookback->running, number);

    if (!span)
        return;
    count_bytes(lookback, &lookback->other_bytes, span_size(&(*span)->event), -1);
    free(*span);
    table_remove(&lookback->running, number);
}

static void forget_spans(struct lookback *lookback)
{
    for (uint32_t i = 0; i < table_limit(&lookback->running); i++)
        forget_span(lookback, i);
}

static void remember_span(struct lookback *lookback, struct text key, const struct event *event)
{
    struct running_span *span = must_calloc(1, span_size(event));
    char *fields = copy_short(span->text, event->name.data, event->name.length);

    copy_short(fields, event->fields.data, event->fields.length);
    span->event = (struct event){
        event->head, {span->text, event->name.length}, {fields, event->fields.length}};
    *(struct running_span **)table_value(&lookback->running,
                                         table_add(&lookback->running, key, NULL)) = span;
    count_bytes(lookback, &lookback->other_bytes, span_size(event), 1);
}

static bool is_running(const struct event_head *head)
{
    return head->type == EVENT_SPAN && head->state == SPAN_RUNNING;
}

/* Only the event's head has been read. */
static void pass_event(struct lookback *lookback, struct event *event)
{
    const uint64_t key[] = {event->head.id, event->head.uid};
    struct error reported_by_feed;

    if (event->head.type == EVENT_SPAN && table_has(&lookback->running, KEY_OF(key)))
        forget_span(lookback, table_find(&lookback->running, KEY_OF(key)));
    if (event->head.type == EVENT_LOSS)
        loss_tally_add(&lookback->passed.losses, &event->head);
    if (!is_running(&event->head))
        lookback->passed.sequence++;
    else if (batch_read_rest(lookback->reader, event, &reported_by_feed))
        remember_span(lookback, KEY_OF(key), event);
}

/* Passes the events before `until`. Returns whether there is a later one, whose head is then in
 * `event`. */
static bool pass_batch(struct lookback *lookback, const struct held_fetch *held, int64_t until,
                       struct event *event)
{
    struct error reported_by_feed;
    struct batch_header header;

    if (!held->fetched.batch ||
        !batch_open(lookback->reader, held->fetched.batch, &header, &reported_by_feed) ||
        !header.stream)
        return false;
    if (header.resume.epoch != lookback->passed.resume.epoch)
        forget_spans(lookback); /* as the agent has */
    lookback->passed = header;
    while (batch_read_head(lookback->reader, event, &reported_by_feed) > 0) {
        if (!is_running(&event->head) && event_moment(&event->head, held->timing) >= until)
            return true;
        pass_event(lookback, event);
    }
    return false;
}

static void replace_batch(struct lookback *lookback, struct held_fetch *held, pmValueBlock *batch,
                          struct batch_summary summary)
{
    count_fetch(lookback, held, -1);
    held_fetch_replace_batch(held, batch);
    held->summary = summary;
    count_fetch(lookback, held, 1);
}

static void drop_oldest_batch(struct lookback *lookback)
{
    struct held_fetch *held = *lookback->whole;

    pass_batch(lookback, held, TIME_MAX, &(struct event){0});
    held->dropped = held->summary.count;
    replace_batch(lookback, held, NULL, (struct batch_summary){0});
    lookback->whole = &held->next;
}

struct held_fetch *lookback_take(struct lookback *lookback)
{
    struct held_fetch *held = lookback->first;

    pass_batch(lookback, held, TIME_MAX, &(struct event){0});
    count_fetch(lookback, held, -1);
    if (lookback->whole == &held->next)
        lookback->whole = &lookback->first;
    if (!(lookback->first = held->next))
        lookback->last = NULL;
    return held;
}

static void drop_oldest(struct lookback *lookback)
{
    lookback->dropped_until = held_fetch_time(lookback->first);
    held_fetch_free(lookback_take(lookback));
}

static void insert(struct lookback *lookback, struct held_fetch **link, struct held_fetch *held)
{
    if (!(held->next = *link))
        lookback->last = held;
    *link = held;
    count_fetch(lookback, held, 1);
}

void lookback_add(struct lookback *lookback, struct held_fetch *held)
{
    const struct lookback_pool *pool = lookback->pool;

    insert(lookback, lookback->last ? &lookback->last->next : &lookback->first, held);
    while (pool->used > pool->limit &&
           lookback->batch_bytes + lookback->other_bytes > pool->share) {
        if (lookback->batch_bytes > lookback->other_bytes && *lookback->whole != held) {
            drop_oldest_batch(lookback);
        } else if (lookback->batch_bytes <= lookback->other_bytes && lookback->first != held) {
            drop_oldest(lookback);
        } else {
            break;
        }
    }
    /* The ends of spans can be lost, so those must not add up for ever. */
    if (pool->used > pool->limit && lookback->other_bytes > pool->share + held->counter_bytes) {
        forget_spans(lookback);
        lookback->dropped_until = held_fetch_time(held);
    }
}

void lookback_forget_before(struct lookback *lookback, int64_t time)
{
    while (lookback->first && held_fetch_time(lookback->first) < time)
        drop_oldest(lookback);
}

/* `event` is the first to stay, of which the head has been read. */
static void keep_the_rest(struct lookback *lookback, struct held_fetch *held, struct event *event)
{
    struct batch_writer *writer = batch_writer_new(BATCH_PACKED, held->fetched.domain);
    struct batch_summary summary = {.header = lookback->passed};
    struct error reported_by_feed;

    for (bool has_event = batch_read_rest(lookback->reader, event, &reported_by_feed); has_event;
         has_event = batch_read(lookback->reader, event, &reported_by_feed) > 0) {
        batch_write(writer, event, false);
        summary.records++;
        if (!is_running(&event->head))
            event_count_add(&summary.count, &event->head);
    }
    replace_batch(lookback, held, batch_finish(writer, &summary.header), summary);
    batch_writer_free(writer);
}

/* An archive without any batch would read as that of a host without an agent. */
static void keep_nothing(struct lookback *lookback, struct held_fetch *held)
{
    struct batch_writer *writer = batch_writer_new(BATCH_PACKED, held->fetched.domain);

    replace_batch(lookback, held, batch_finish(writer, NULL), (struct batch_summary){0});
    batch_writer_free(writer);
}

static void insert_running_spans(struct lookback *lookback, const struct fetched *like)
{
    struct batch_writer *writer = batch_writer_new(BATCH_PACKED, like->domain);
    const struct held_fetch *next = *lookback->whole;
    struct fetch_timing timing = {next ? next->timing.offset : 0, TIME_MIN};
    struct fetched empty = {.domain = like->domain, .time = like->time, .stamp = like->stamp};

    for (uint32_t i = 0; i < table_limit(&lookback->running);) {
        struct held_fetch *held = held_fetch_new(&empty, timing, NULL);
        for (; i < table_limit(&lookback->running) && batch_size(writer) < RUNNING_BATCH_BYTES;
             i++) {
            struct running_span *const *span = table_value(&lookback->running, i);
            held->summary.records += span != NULL;
            if (span)
                batch_write(writer, &(*span)->event, false);
        }
        held->summary.header = lookback->passed;
        held_fetch_replace_batch(held, batch_finish(writer, &lookback->passed));
        insert(lookback, lookback->whole, held);
    }
    batch_writer_free(writer);
}

void lookback_cut(struct lookback *lookback, int64_t start, const struct fetched *like)
{
    struct held_fetch *held = lookback->first;
    struct event event;

    for (; held != *lookback->whole; held = held->next)
        if (held_fetch_time(held) < start)
            held->dropped = (struct event_count){0};
    for (; held && !pass_batch(lookback, held, start, &event); held = held->next)
        if (held->summary.records > 0)
            keep_nothing(lookback, held);
    /* An empty batch from before events that are cut would make those read as missing. */
    for (struct held_fetch *early = *lookback->whole; early != held; early = early->next)
        if (early->fetched.batch && early->summary.header.stream &&
            early->summary.header.sequence != lookback->passed.sequence)
            keep_nothing(lookback, early);
    if (held)
        keep_the_rest(lookback, held, &event);
    if (lookback->running.count > 0)
        insert_running_spans(lookback, *lookback->whole ? &(*lookback->whole)->fetched : like);
}

void lookback_free(struct lookback *lookback)
{
    lookback_forget_before(lookback, TIME_MAX);
    forget_spans(lookback);
    table_clear(&lookback->running);
    batch_reader_free(lookback->reader);
}
