#include "client/trace/store.h"

enum {
    /* Each record may bring an origin, a clock, a parent, a trace and fields. */
    CHUNK_VALUES_MAX = 1 + 5 * CHUNK_RECORDS
};

struct running_key {
    uint64_t id;
    uint32_t host, uid;
};

static const struct store_record unused = {.is_superseded = true};

struct store *store_new(void)
{
    struct store *store = must_calloc(1, sizeof *store);

    /* References wrap after the first chunk, so that wrapping is no rare case. */
    store->first = store->end = -(record_ref)CHUNK_RECORDS;
    store->names.value_size = sizeof(record_ref);
    store->open.value_size = sizeof(record_ref);
    store->links = must_calloc(CHUNK_VALUES_MAX, sizeof *store->links);
    threads_init(&store->threads);
    return store;
}

static size_t chunk_bytes(const struct store_chunk *chunk)
{
    return sizeof *chunk + ARRAY_BYTES(chunk->value_starts) + chunk->values.capacity;
}

static void chunk_free(struct store_chunk *chunk)
{
    free(chunk->value_starts.items);
    buffer_free(&chunk->values);
    free(chunk);
}

void store_free(struct store *store)
{
    if (!store)
        return;
    for (size_t i = 0; i < store->chunks.count; i++)
        chunk_free(store->chunks.items[i]);
    free(store->chunks.items);
    free(store->host_names.items);
    free(store->links);
    hash_table_free(&store->values);
    table_clear(&store->names);
    table_clear(&store->open);
    table_clear(&store->threads.table);
    free(store);
}

size_t store_bytes(const struct store *store)
{
    return store->chunk_bytes + (store->chunks.count ? chunk_bytes(ARRAY_LAST(store->chunks)) : 0) +
           store->names.bytes + store->open.bytes + store->threads.table.bytes;
}

void store_name_host(struct store *store, size_t host, const char *name)
{
    while (store->host_names.count <= host)
        *ARRAY_PUSH(store->host_names) = "";
    store->host_names.items[host] = name;
}

const char *store_host_name(const struct store *store, size_t host)
{
    return host < store->host_names.count ? store->host_names.items[host] : "";
}

static void *shrink(void *items, size_t count, size_t *capacity, size_t size)
{
    *capacity = count;
    return must_realloc(items, count, size);
}

/*
 * A chunk with few but large records is closed early, so that memory can be given back in small
 * steps. The unused places, and that of NO_RECORD, hold records that are superseded by nothing.
 */
static struct store_chunk *chunk_with_room(struct store *store)
{
    struct store_chunk *chunk = store->chunks.count ? ARRAY_LAST(store->chunks) : NULL;

    if (chunk && chunk->count < CHUNK_RECORDS && chunk->values.length < 2 * MEBIBYTE)
        return chunk;
    if (chunk) {
        for (; chunk->count < CHUNK_RECORDS; store->end++)
            chunk->records[chunk->count++] = unused;
        chunk->value_starts.items = shrink(chunk->value_starts.items, chunk->value_starts.count,
                                           &chunk->value_starts.capacity, sizeof(uint32_t));
        chunk->values.data =
            shrink(chunk->values.data, chunk->values.length, &chunk->values.capacity, 1);
        store->chunk_bytes += chunk_bytes(chunk);
        /* The buckets are kept, since the next chunk will need about as many. */
        memset(store->values.buckets, 0, store->values.bucket_count * sizeof(void *));
        store->values.count = 0;
    }
    chunk = must_calloc(1, sizeof *chunk);
    chunk->extent = NO_RANGE;
    buffer_reserve(&chunk->values, 1); /* The empty value needs an address too. */
    *ARRAY_PUSH(chunk->value_starts) = 0;
    *ARRAY_PUSH(chunk->value_starts) = 0;
    *ARRAY_PUSH(store->chunks) = chunk;
    if (store->end == NO_RECORD) {
        chunk->records[chunk->count++] = unused;
        store->end++;
    }
    return chunk;
}

static value_ref add_value(struct store_chunk *chunk, struct text value)
{
    buffer_add_text(&chunk->values, value);
    *ARRAY_PUSH(chunk->value_starts) = chunk->values.length;
    return chunk->value_starts.count - 2;
}

static value_ref find_or_add_value(struct store *store, struct store_chunk *chunk,
                                   struct text value)
{
    uint64_t hash = text_hash(value);

    for (struct hash_link *link = NULL; (link = hash_table_find(&store->values, hash, link));)
        if (text_equal(chunk_value(chunk, link - store->links), value))
            return link - store->links;

    value_ref added = add_value(chunk, value);
    hash_table_insert(&store->values, &store->links[added], hash);
    return added;
}

/* `likely` is tried first, to save the hashing. Inlined, most of the comparisons take no call. */
static inline __attribute__((always_inline)) value_ref
intern(struct store *store, struct store_chunk *chunk, struct text value, value_ref likely)
{
    if (value.length == 0)
        return 0;
    if (chunk_value(chunk, likely).length == value.length &&
        !memcmp(chunk_value(chunk, likely).data, value.data, value.length))
        return likely;
    return find_or_add_value(store, chunk, value);
}

static void bloom_add(struct store_chunk *chunk, uint64_t id)
{
    size_t word;
    uint64_t bits = bloom_bits(id, &word);

    chunk->bloom[word] |= bits;
}

static struct store_record record_of(const struct event *event)
{
    const struct event_head *head = &event->head;
    struct time_range extent = event_extent(head);

    return (struct store_record){
        .time = extent.start,
        .duration = extent.end - extent.start,
        .id = head->id,
        .type = head->type,
        .state = head->state,
        .has_status = head->has_status,
        .has_failed = event_has_failed(event),
        .is_open = head->type == EVENT_SPAN && head->state == SPAN_RUNNING && head->id,
        .is_state = event_is_state(head),
    };
}

static record_ref append(struct store *store, size_t host, const struct event *event,
                         bool is_successor)
{
    const struct event_head *head = &event->head;
    struct store_chunk *chunk = chunk_with_room(store);
    /* Made in its place: a copy would stall on the many small stores before it. */
    struct store_record *record = &chunk->records[chunk->count];

    *record = record_of(event);

    const struct store_record *last = chunk->count ? &chunk->records[chunk->count - 1] : &unused;
    value_ref last_clock = last->origin ? store_origin(store, store->end - 1)->clock : 0;
    struct store_origin origin = {
        .pid = head->pid,
        .tid = head->tid,
        .status = head->has_status ? head->status : 0,
        .uid = head->uid,
        .host = host,
        .thread = store->names_threads ? threads_note(&store->threads, host, event,
                                                      record_extent(record), store->end)
                                       : TABLE_NONE,
        .clock = intern(store, chunk, KEY_OF(head->clock), last_clock),
        .source = head->source,
    };

    record->is_successor = is_successor;
    record->name = table_add(&store->names, event->name, NULL);
    /* Events of one name mostly have the same fields, and others seldom do. */
    record_ref *namesake = table_value(&store->names, record->name);
    if (*namesake && store->end - *namesake <= chunk->count)
        record->fields =
            intern(store, chunk, event->fields, store_record(store, *namesake)->fields);
    else if (event->fields.length)
        record->fields = add_value(chunk, event->fields);
    *namesake = store->end;
    record->origin = intern(store, chunk, KEY_OF(origin), last->origin);
    if (event_has_trace(head))
        record->trace = intern(store, chunk, KEY_OF(head->trace), last->trace);
    if (head->parent)
        record->parent = intern(store, chunk, KEY_OF(head->parent), last->parent);
    if (record->parent && record->parent != last->parent)
        bloom_add(chunk, head->parent ^ BLOOM_AS_PARENT);
    bloom_add(chunk, record->id);
    store->has_unbounded_spans |= head->type == EVENT_SPAN && !clock_tag_is_bounded(&head->clock) &&
                                  !source_traits(head->source)->is_system;
    chunk->extent = range_union(chunk->extent, record_extent(record));
    chunk->count++;
    return store->end++;
}

static uint32_t find_open(const struct store *store, size_t host, const struct event_head *head)
{
    struct running_key key = {head->id, host, head->uid};

    return head->type == EVENT_SPAN && store->open.count ? table_find(&store->open, KEY_OF(key))
                                                         : TABLE_NONE;
}

static record_ref supersede(struct store *store, uint32_t open, size_t host,
                            const struct event *event)
{
    record_ref *held = table_value(&store->open, open);
    struct store_record *old = (struct store_record *)store_record(store, *held);

    *held = append(store, host, event, true);
    old->is_superseded = true;
    old->duration = *held;
    return *held;
}

record_ref store_add(struct store *store, size_t host, const struct event *event)
{
    uint32_t open = find_open(store, host, &event->head);
    record_ref ref;

    if (open != TABLE_NONE) {
        if (event->head.state == SPAN_RUNNING)
            return NO_RECORD;
        ref = supersede(store, open, host, event);
        table_remove(&store->open, open);
        return ref;
    }
    ref = append(store, host, event, false);
    store->count++;
    if (store_record(store, ref)->is_open) {
        struct running_key key = {event->head.id, host, event->head.uid};
        *(record_ref *)table_value(&store->open, table_add(&store->open, KEY_OF(key), NULL)) = ref;
    }
    return ref;
}

bool store_awaits(const struct store *store, size_t host, const struct event *event)
{
    return find_open(store, host, &event->head) != TABLE_NONE && event->head.state != SPAN_RUNNING;
}

static void evict_chunk(struct store *store)
{
    struct store_chunk *chunk = store->chunks.items[0];

    for (record_ref i = 0; i < CHUNK_RECORDS; i++) {
        if (chunk->records[i].is_superseded)
            continue;
        if (!chunk->records[i].is_open) {
            store->count--;
            continue;
        }
        struct event event;
        size_t host = store_origin(store, store->first + i)->host;
        store_event(store, store->first + i, &event);
        supersede(store, find_open(store, host, &event.head), host, &event);
    }
    store->chunk_bytes -= chunk_bytes(chunk);
    chunk_free(chunk);
    ARRAY_DROP_FIRST(store->chunks, 1);
    store->first += CHUNK_RECORDS;
}

/* `newest_at` is the offset, in each of the table's values, of the last record that used it. */
static void remove_unused(const struct store *store, struct table *table, size_t newest_at)
{
    for (uint32_t id = 0; id < table_limit(table); id++) {
        const char *value = table_value(table, id);
        if (value && !store_holds(store, *(const record_ref *)(value + newest_at)))
            table_remove(table, id);
    }
}

void store_evict(struct store *store, size_t bytes)
{
    size_t freed = 0;

    for (size_t left = store->chunks.count; left > 1 && freed < bytes; left--) {
        freed += chunk_bytes(store->chunks.items[0]);
        evict_chunk(store);
    }
    remove_unused(store, &store->names, 0);
    remove_unused(store, &store->threads.table, offsetof(struct thread_info, newest));
}

struct text store_name(const struct store *store, record_ref ref)
{
    return table_key(&store->names, store_record(store, ref)->name);
}

struct clock_tag store_clock(const struct store *store, record_ref ref)
{
    struct clock_tag tag;

    memcpy(&tag, chunk_value(store_chunk(store, ref), store_origin(store, ref)->clock).data,
           sizeof tag);
    return tag;
}

const struct thread_info *store_thread(const struct store *store, uint32_t thread)
{
    return table_value(&store->threads.table, thread);
}

void store_event(const struct store *store, record_ref ref, struct event *event)
{
    const struct store_record *record = store_record(store, ref);
    const struct store_origin *origin = store_origin(store, ref);

    event->head = (struct event_head){
        .time = record->time,
        .duration = record->is_superseded ? 0 : record->duration,
        .id = record->id,
        .parent = store_parent_id(store, ref),
        .clock = store_clock(store, ref),
        .pid = origin->pid,
        .tid = origin->tid,
        .uid = origin->uid,
        .status = origin->status,
        .type = record->type,
        .source = origin->source,
        .state = record->state,
        .has_status = record->has_status,
    };
    if (record->trace)
        memcpy(event->head.trace, store_trace(store, ref).data, TRACE_ID_SIZE);
    event->name = store_name(store, ref);
    event->fields = store_fields(store, ref);
}

record_ref store_latest(const struct store *store, record_ref ref)
{
    while (ref != NO_RECORD && store_record(store, ref)->is_superseded &&
           !store_record(store, ref)->is_dropped)
        ref = store_record(store, ref)->duration;
    return ref;
}

bool record_filter_passes(const struct record_filter *filter, const struct store *store,
                          record_ref ref)
{
    struct event event;

    if (filter->hidden_names && filter->hidden_names->count &&
        table_has(filter->hidden_names, store_name(store, ref)))
        return store_record(store, ref)->type == EVENT_LOSS;
    if (!filter->filter || store_record(store, ref)->type == EVENT_LOSS)
        return true;
    store_event(store, ref, &event);
    return filter_passes(filter->filter, &event,
                         text_of(store_host_name(store, store_origin(store, ref)->host)));
}

void store_drop_running(struct store *store, const struct record_filter *filter)
{
    for (uint32_t id = 0; id < table_limit(&store->open); id++) {
        const record_ref *ref = table_value(&store->open, id);
        if (!ref || record_filter_passes(filter, store, *ref))
            continue;
        struct store_record *record = (struct store_record *)store_record(store, *ref);
        record->is_superseded = record->is_dropped = true;
        store->count--;
        table_remove(&store->open, id);
    }
}
