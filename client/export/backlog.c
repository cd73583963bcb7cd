#include "client/export/backlog.h"

#define SORT_MEMORY (64 * MEBIBYTE)
#define CHUNK_SIZE (64 * KIBIBYTE)

static void hand_over(struct backlog *backlog)
{
    if (!backlog->sorter)
        backlog->sorter = sorter_new(SORT_MEMORY);
    if (backlog->chunk)
        sorter_add(backlog->sorter, backlog->chunk, 0);
    backlog->chunk = NULL;
}

void backlog_add(struct backlog *backlog, const struct feed_item *item)
{
    if (backlog->chunk &&
        (backlog->chunk->host != item->host || backlog->chunk->items.length >= CHUNK_SIZE))
        hand_over(backlog);
    if (!backlog->chunk)
        backlog->chunk = chunk_new(item->host);
    if (item->type == FEED_EVENT)
        chunk_add_event(backlog->chunk, item->event);
    else
        chunk_add_sample(backlog->chunk, item->sample);
}

bool backlog_next(struct backlog *backlog, struct feed_item *item)
{
    if (!backlog->is_leaving) {
        hand_over(backlog);
        sorter_release_all(backlog->sorter);
        backlog->is_leaving = true;
    }
    struct packed_item *packed = sorter_next(backlog->sorter);
    if (packed) {
        item_unpack(packed, item);
        return true;
    }
    sorter_free(backlog->sorter);
    *backlog = (struct backlog){0};
    return false;
}
