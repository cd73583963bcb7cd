#include "client/feed/hub/chunk.h"

#include <stdlib.h>

struct item_chunk *chunk_new(size_t host)
{
    struct item_chunk *chunk = must_calloc(1, sizeof *chunk);

    chunk->host = host;
    return chunk;
}

void chunk_free(struct item_chunk *chunk)
{
    if (chunk)
        buffer_free(&chunk->items);
    free(chunk);
}

/* Returns where the `extra` bytes of text go. */
static inline char *add_item(struct item_chunk *chunk, enum feed_item_type type, int64_t time,
                             const void *payload, size_t payload_size, size_t extra)
{
    size_t size = (sizeof(struct packed_item) + payload_size + extra + 7) & ~(size_t)7;
    struct packed_item *item = (struct packed_item *)buffer_reserve(&chunk->items, size);

    *item = (struct packed_item){size, chunk->host, time, type};
    chunk->items.length += size;
    return mempcpy(item->payload, payload, payload_size);
}

static inline char *put_text(char *place, struct text text)
{
    return copy_short(place, text.data, text.length);
}

void chunk_add_event(struct item_chunk *chunk, const struct event *event)
{
    char *place = add_item(chunk, FEED_EVENT, event->head.time, event, sizeof *event,
                           event->name.length + event->fields.length);

    put_text(put_text(place, event->name), event->fields);
}

void chunk_add_fold(struct item_chunk *chunk, const struct fold *fold)
{
    char *place = add_item(chunk, FEED_FOLD, fold->sums.extent.start, fold, sizeof *fold,
                           fold->longest.name.length + fold->longest.fields.length);

    put_text(put_text(place, fold->longest.name), fold->longest.fields);
}

void chunk_add_sample(struct item_chunk *chunk, const struct sample *sample)
{
    struct text string = sample->exact.type == FIELD_STRING ? sample->exact.string : TEXT("");

    put_text(add_item(chunk, FEED_SAMPLE, sample->time, sample, sizeof *sample, string.length),
             string);
}

void chunk_add_probe(struct item_chunk *chunk, const struct feed_probe *probe)
{
    add_item(chunk, FEED_PROBE, probe->received, probe, sizeof *probe, 0);
}

void chunk_add_notice(struct item_chunk *chunk, const struct notice *notice)
{
    char *place = add_item(chunk, FEED_NOTICE, 0, notice, sizeof *notice,
                           strlen(notice->subject) + strlen(notice->message) + 2);

    stpcpy(stpcpy(place, notice->subject) + 1, notice->message);
}

void chunk_add_metrics(struct item_chunk *chunk, const struct metric_help *metrics, size_t count)
{
    uint64_t stored_count = count;
    size_t extra = count * sizeof *metrics;

    for (size_t i = 0; i < count; i++)
        extra += strlen(metrics[i].name) + strlen(metrics[i].summary) +
                 strlen(metrics[i].units_text) + 3;
    char *place = add_item(chunk, FEED_METRICS, 0, &stored_count, sizeof stored_count, extra);
    place = put_text(place, (struct text){(const char *)metrics, count * sizeof *metrics});
    for (size_t i = 0; i < count; i++) {
        place = stpcpy(place, metrics[i].name) + 1;
        place = stpcpy(place, metrics[i].summary) + 1;
        place = stpcpy(place, metrics[i].units_text) + 1;
    }
}

static const char *take_string(const char **place)
{
    const char *string = *place;

    *place += strlen(string) + 1;
    return string;
}

static void unpack_metrics(uint64_t *payload, struct feed_item *item)
{
    struct metric_help *metrics = (struct metric_help *)(payload + 1);
    const char *place = (const char *)(metrics + *payload);

    for (size_t i = 0; i < *payload; i++) {
        metrics[i].name = take_string(&place);
        metrics[i].summary = take_string(&place);
        metrics[i].units_text = take_string(&place);
    }
    item->metrics.items = metrics;
    item->metrics.count = *payload;
}

void item_unpack(struct packed_item *packed, struct feed_item *item)
{
    void *payload = packed->payload;

    item->type = packed->type;
    item->host = packed->host;
    item->time = packed->time;
    if (packed->type == FEED_EVENT) {
        struct event *event = payload;
        event->name.data = (const char *)(event + 1);
        event->fields.data = event->name.data + event->name.length;
        item->event = event;
    } else if (packed->type == FEED_FOLD) {
        struct fold *fold = payload;
        fold->longest.name.data = (const char *)(fold + 1);
        fold->longest.fields.data = fold->longest.name.data + fold->longest.name.length;
        item->fold = fold;
    } else if (packed->type == FEED_SAMPLE) {
        struct sample *sample = payload;
        if (sample->exact.type == FIELD_STRING)
            sample->exact.string.data = (const char *)(sample + 1);
        item->sample = sample;
    } else if (packed->type == FEED_NOTICE) {
        struct notice *notice = payload;
        const char *place = (const char *)(notice + 1);
        notice->subject = take_string(&place);
        notice->message = place;
        item->notice = notice;
    } else if (packed->type == FEED_METRICS) {
        unpack_metrics(payload, item);
    } else {
        item->probe = payload;
    }
}
