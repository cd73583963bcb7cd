#include "client/trace/span_index.h"

#include "client/base/bisect.h"

static int by_key_and_time(const void *left, const void *right)
{
    const struct indexed_span *a = left, *b = right;

    return ORDER(a->key, b->key) ?: ORDER(a->time, b->time) ?: ORDER(a->span, b->span);
}

void span_index_sort(struct span_index *index)
{
    ARRAY_SORT(*index, by_key_and_time);
}

static size_t count_before(const struct span_index *index, uint64_t key, int64_t time)
{
    const struct indexed_span *items = index->items;

    return COUNT_LEADING(index->count, i,
                         items[i].key < key || (items[i].key == key && items[i].time < time));
}

const struct indexed_span *span_index_before(const struct span_index *index, uint64_t key,
                                             int64_t time)
{
    size_t count = count_before(index, key, time);

    return count && index->items[count - 1].key == key ? &index->items[count - 1] : NULL;
}

const struct indexed_span *span_index_from(const struct span_index *index, uint64_t key,
                                           int64_t time)
{
    size_t count = count_before(index, key, time);

    return count < index->count && index->items[count].key == key ? &index->items[count] : NULL;
}

const struct indexed_span *span_index_previous(const struct span_index *index,
                                               const struct indexed_span *entry)
{
    return entry > index->items && entry[-1].key == entry->key ? entry - 1 : NULL;
}
