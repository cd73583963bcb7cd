#include "client/trace/search.h"

enum {
    NEAR_CHUNKS = 4
};

static bool may_have(const struct store_chunk *chunk, uint64_t id)
{
    size_t word;
    uint64_t bits = bloom_bits(id, &word);

    return (chunk->bloom[word] & bits) == bits;
}

static record_ref find_in_chunk(const struct store *store, size_t index, uint64_t id)
{
    const struct store_chunk *chunk = store->chunks.items[index];

    for (uint32_t i = may_have(chunk, id) ? chunk->count : 0; i-- > 0;)
        if (chunk->records[i].id == id && chunk->records[i].type == EVENT_SPAN)
            return store_latest(store, store->first + index * CHUNK_RECORDS + i);
    return NO_RECORD;
}

static size_t chunk_index(const struct store *store, record_ref ref)
{
    return store_is_older(ref, store->first) ? 0 : (ref - store->first) / CHUNK_RECORDS;
}

static record_ref find_within(const struct store *store, uint64_t id, size_t middle,
                              struct time_range range, size_t reach)
{
    record_ref found = NO_RECORD;

    for (size_t away = 0; id && !found && away < reach; away++) {
        const size_t sides[] = {middle + away, middle - away - 1}; /* which may wrap round */
        for (size_t i = 0; !found && i < COUNT_OF(sides); i++)
            if (sides[i] < store->chunks.count &&
                (away < NEAR_CHUNKS || ranges_meet(store->chunks.items[sides[i]]->extent, range)))
                found = find_in_chunk(store, sides[i], id);
    }
    return found;
}

record_ref store_find(const struct store *store, uint64_t id, record_ref near,
                      struct time_range range)
{
    return find_within(store, id, store_holds(store, near) ? chunk_index(store, near) : 0, range,
                       store->chunks.count);
}

record_ref store_find_often(const struct store *store, struct store_finder *finder, uint64_t id,
                            record_ref near, int64_t time)
{
    const struct store_chunk *chunk = store_chunk(store, near);
    size_t middle = chunk_index(store, near);

    if (!id || !range_holds(chunk->extent, time))
        return store_find(store, id, near, (struct time_range){time, time});
    if (finder->chunk != chunk || finder->first != store->first || finder->end != store->end) {
        *finder = (struct store_finder){chunk, store->first, store->end, finder->far};
        finder->far.count = 0;
        for (size_t i = 0; i < store->chunks.count; i++)
            if ((i + NEAR_CHUNKS < middle || i >= middle + NEAR_CHUNKS) &&
                ranges_meet(store->chunks.items[i]->extent, chunk->extent))
                *ARRAY_PUSH(finder->far) = i;
    }

    record_ref found = find_within(store, id, middle, NO_RANGE, NEAR_CHUNKS);
    for (size_t i = 0; !found && i < finder->far.count; i++)
        if (range_holds(store->chunks.items[finder->far.items[i]]->extent, time))
            found = find_in_chunk(store, finder->far.items[i], id);
    return found;
}

record_ref store_find_since(const struct store *store, uint64_t id, record_ref from)
{
    record_ref found = NO_RECORD;

    for (size_t index = chunk_index(store, from); id && !found && index < store->chunks.count;
         index++)
        found = find_in_chunk(store, index, id);
    return found;
}

static int by_time(const void *a, const void *b, void *store)
{
    return ORDER(store_record(store, *(const record_ref *)a)->time,
                 store_record(store, *(const record_ref *)b)->time);
}

size_t store_children(const struct store *store, record_ref ref, record_ref *children, size_t limit)
{
    const struct store_record *span = store_record(store, ref);
    size_t count = 0;

    if (span->type != EVENT_SPAN || !span->id)
        return 0;
    for (size_t index = 0; index < store->chunks.count; index++) {
        const struct store_chunk *chunk = store->chunks.items[index];
        record_ref first = store->first + index * CHUNK_RECORDS;
        if (!may_have(chunk, span->id ^ BLOOM_AS_PARENT))
            continue;
        for (uint32_t i = 0; i < chunk->count && count < limit; i++)
            if (!chunk->records[i].is_superseded && !chunk->records[i].is_state &&
                store_parent_id(store, first + i) == span->id)
                children[count++] = first + i;
    }
    qsort_r(children, count, sizeof *children, by_time, (void *)store);
    return count;
}

bool store_scan_step(const struct store *store, struct store_scan *scan, record_visitor *visit,
                     void *context)
{
    if (store_is_older(scan->next, store->first))
        scan->next = store->first;
    if (!store_is_older(scan->next, scan->end))
        return false;

    const struct store_chunk *chunk = store_chunk(store, scan->next);
    record_ref ref = scan->next;
    scan->next += min_size(scan->end - ref, CHUNK_RECORDS - ref % CHUNK_RECORDS);
    for (; ref != scan->next && ranges_meet(chunk->extent, scan->range); ref++) {
        const struct store_record *record = &chunk->records[ref % CHUNK_RECORDS];
        if (!record->is_superseded)
            visit(context, ref);
        /* A successor that came after the scan began will not be reached. */
        else if (record->is_open && !record->is_dropped &&
                 !store_is_older(record->duration, scan->end))
            visit(context, store_latest(store, ref));
    }
    return scan->next != scan->end;
}
