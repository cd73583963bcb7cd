#include "client/export/ties.h"

struct tied_span {
    int64_t duration;
    size_t offset; /* in the chunk */
};

bool tied_spans_hold(struct tied_spans *ties, const struct feed_item *item)
{
    if (item->type != FEED_EVENT || item->event->head.type == EVENT_POINT)
        return false;
    if (!ties->chunk)
        ties->chunk = chunk_new(0);
    if (ties->spans.count == 0)
        ties->chunk->items.length = 0;
    *ARRAY_PUSH(ties->spans) =
        (struct tied_span){item->event->head.duration, ties->chunk->items.length};
    ties->start = item->time;
    ties->is_leaving = false;
    ties->chunk->host = item->host;
    chunk_add_event(ties->chunk, item->event);
    return true;
}

static int by_duration(const void *left, const void *right)
{
    const struct tied_span *a = left, *b = right;

    return ORDER(a->duration, b->duration) ?: ORDER(a->offset, b->offset);
}

bool tied_spans_next(struct tied_spans *ties, struct feed_item *item)
{
    if (ties->spans.count == 0)
        return false;
    if (!ties->is_leaving)
        ARRAY_SORT(ties->spans, by_duration);
    ties->is_leaving = true;
    size_t offset = ties->spans.items[--ties->spans.count].offset;
    item_unpack((struct packed_item *)(ties->chunk->items.data + offset), item);
    return true;
}

void tied_spans_free(struct tied_spans *ties)
{
    chunk_free(ties->chunk);
    free(ties->spans.items);
}
