#include "client/trace/family.h"

enum {
    NEAR_CHUNKS = 4
};

static record_ref find_in_chunk(const struct store *store, size_t index, uint64_t id)
{
    if (!bloom_may_have(&store->chunks.items[index]->ids, id))
        return NO_RECORD;

    const struct chunk *chunk = store->chunks.items[index];
    for (uint32_t i = chunk->count; i-- > 0;)
        if (chunk->records[i].id == id && chunk->records[i].type == EVENT_SPAN)
            return store_latest(store, store->first + index * CHUNK_RECORDS + i);
    return NO_RECORD;
}

static size_t chunk_index(const struct store *store, record_ref ref)
{
    return store_is_older(ref, store->first) ? 0 : (ref - store->first) / CHUNK_RECORDS;
}

/* Beyond NEAR_CHUNKS, it looks only in the chunks that meet `range`. */
static record_ref find_outwards(const struct store *store, uint64_t id, record_ref near,
                                struct time_range range)
{
    size_t middle = store_holds(store, near) ? chunk_index(store, near) : 0;
    record_ref found = NO_RECORD;

    for (size_t away = 0; id && !found && away < store->chunks.count; away++) {
        const size_t sides[] = {middle + away, middle - away - 1}; /* which may wrap round */
        for (size_t i = 0; !found && i < COUNT_OF(sides); i++)
            if (sides[i] < store->chunks.count &&
                (away < NEAR_CHUNKS || ranges_meet(store->chunks.items[sides[i]]->extent, range)))
                found = find_in_chunk(store, sides[i], id);
    }
    return found;
}

record_ref store_find(const struct store *store, uint64_t id, record_ref near)
{
    return find_outwards(store, id, near, (struct time_range){TIME_MIN, TIME_MAX});
}

record_ref store_find_at(const struct store *store, uint64_t id, record_ref near, int64_t time)
{
    return find_outwards(store, id, near, (struct time_range){time, time});
}

record_ref store_find_since(const struct store *store, uint64_t id, record_ref from)
{
    record_ref found = NO_RECORD;

    for (size_t index = chunk_index(store, from); id && !found && index < store->chunks.count;
         index++)
        found = find_in_chunk(store, index, id);
    return found;
}

record_ref store_parent(const struct store *store, record_ref ref)
{
    return store_find(store, store_parent_id(store, ref), ref);
}

static int by_time(const void *a, const void *b, void *store)
{
    return ORDER(store_record(store, *(const record_ref *)a)->time,
                 store_record(store, *(const record_ref *)b)->time);
}

size_t store_children(const struct store *store, record_ref ref, record_ref *children, size_t limit)
{
    const struct record *span = store_record(store, ref);
    size_t count = 0;

    if (span->type != EVENT_SPAN || !span->id)
        return 0;
    for (size_t index = 0; index < store->chunks.count && count < limit; index++) {
        const struct chunk *chunk = store->chunks.items[index];
        if (!bloom_may_have(&chunk->ids, span->id ^ AS_PARENT))
            continue;
        for (uint32_t i = 0; i < chunk->count && count < limit; i++)
            if (!chunk->records[i].is_superseded &&
                chunk_parent_id(chunk, &chunk->records[i]) == span->id)
                children[count++] = store->first + index * CHUNK_RECORDS + i;
    }
    qsort_r(children, count, sizeof *children, by_time, (void *)store);
    return count;
}
