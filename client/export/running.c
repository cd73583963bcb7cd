#include "client/export/running.h"

struct held_span {
    size_t host;
    struct event event;
    struct buffer text; /* its name, and then its fields */
};

bool running_spans_hold(struct running_spans *running, const struct feed_item *item)
{
    if (item->type != FEED_EVENT || item->event->head.type != EVENT_SPAN)
        return false;
    const struct event *event = item->event;
    const uint64_t key[] = {item->host, event->head.uid, event->head.id};
    uint32_t number = table_find(&running->spans, KEY_OF(key));

    if (number != TABLE_NONE) {
        buffer_free(&((struct held_span *)table_value(&running->spans, number))->text);
        table_remove(&running->spans, number);
    }
    if (event->head.state != SPAN_RUNNING || event->head.id == 0)
        return false;
    running->spans.value_size = sizeof(struct held_span);
    struct held_span *held =
        table_value(&running->spans, table_add(&running->spans, KEY_OF(key), NULL));
    buffer_add_text(&held->text, event->name);
    buffer_add_text(&held->text, event->fields);
    held->host = item->host;
    held->event = (struct event){event->head,
                                 {held->text.data, event->name.length},
                                 text_after(buffer_text(&held->text), event->name.length)};
    return true;
}

bool running_spans_next(struct running_spans *running, struct feed_item *item)
{
    struct held_span *held;

    while (running->given < table_limit(&running->spans)) {
        if ((held = table_value(&running->spans, running->given++))) {
            *item = (struct feed_item){FEED_EVENT, held->host, held->event.head.time,
                                       .event = &held->event};
            return true;
        }
    }
    for (uint32_t i = 0; i < table_limit(&running->spans); i++)
        if ((held = table_value(&running->spans, i)))
            buffer_free(&held->text);
    table_clear(&running->spans);
    return false;
}
