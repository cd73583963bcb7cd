#include "client/trace/store.h"

enum {
    /* Each record may bring five values: an origin, a clock, a parent, a trace and fields. */
    VALUE_SLOTS = 8 * CHUNK_RECORDS,
    RECENT_NAMES = 64,
};

/* What makes adding quick. */
struct store_intake {
    value_ref values[VALUE_SLOTS]; /* those of the last chunk, open-addressed by their hashes */
    struct recent_name {
        struct text text;
        record_ref *last; /* its value in store->names, or NULL */
        uint32_t number;
    } names[RECENT_NAMES];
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
    store->intake = must_calloc(1, sizeof *store->intake);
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
    free(store->intake);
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
static struct store_chunk *begin_chunk(struct store *store, struct store_chunk *full)
{
    struct store_chunk *chunk = must_calloc(1, sizeof *chunk);

    if (full) {
        for (; full->count < CHUNK_RECORDS; store->end++)
            full->records[full->count++] = unused;
        full->value_starts.items = shrink(full->value_starts.items, full->value_starts.count,
                                          &full->value_starts.capacity, sizeof(uint32_t));
        full->values.data =
            shrink(full->values.data, full->values.length, &full->values.capacity, 1);
        store->chunk_bytes += chunk_bytes(full);
        memset(store->intake->values, 0, sizeof store->intake->values);
    }
    chunk->extent = NO_RANGE;
    /* It will need about as much as the last. The empty value needs an address too. */
    buffer_reserve(&chunk->values, full ? full->values.length + full->values.length / 16 : 1);
    *ARRAY_PUSH(chunk->value_starts) = 0;
    *ARRAY_PUSH(chunk->value_starts) = 0;
    *ARRAY_PUSH(store->chunks) = chunk;
    if (store->end == NO_RECORD) {
        chunk->records[chunk->count++] = unused;
        store->end++;
    }
    return chunk;
}

static struct store_chunk *chunk_with_room(struct store *store)
{
    struct store_chunk *chunk = store->chunks.count ? ARRAY_LAST(store->chunks) : NULL;

    return chunk && chunk->count < CHUNK_RECORDS && chunk->values.length < 2 * MEBIBYTE
               ? chunk
               : begin_chunk(store, chunk);
}

/* Inlined, these take no call for a value whose size is fixed. */
#define ALWAYS_INLINE static inline __attribute__((always_inline))

ALWAYS_INLINE value_ref add_value(struct store_chunk *chunk, struct text value)
{
    buffer_add(&chunk->values, value.data, value.length);
    *ARRAY_PUSH(chunk->value_starts) = chunk->values.length;
    return chunk->value_starts.count - 2;
}

ALWAYS_INLINE bool is_value(const struct store_chunk *chunk, value_ref held, struct text value)
{
    return chunk_value(chunk, held).length == value.length &&
           !memcmp(chunk_value(chunk, held).data, value.data, value.length);
}

ALWAYS_INLINE value_ref find_or_add_value(struct store *store, struct store_chunk *chunk,
                                          struct text value, uint64_t hash)
{
    for (size_t at = hash >> 32;; at++) {
        value_ref *slot = &store->intake->values[at % VALUE_SLOTS];
        if (!*slot)
            return *slot = add_value(chunk, value);
        if (is_value(chunk, *slot, value))
            return *slot;
    }
}

/* `likely` is tried first, to save the hashing. The value is not empty. */
ALWAYS_INLINE value_ref intern(struct store *store, struct store_chunk *chunk, struct text value,
                               value_ref likely)
{
    if (is_value(chunk, likely, value))
        return likely;
    if (value.length != sizeof(uint64_t) && value.length != 2 * sizeof(uint64_t))
        return find_or_add_value(store, chunk, value, text_hash(value));

    uint64_t last_word = word_at(value.data + value.length - sizeof last_word);
    return find_or_add_value(store, chunk, value,
                             hash_of_id(hash_of_id(word_at(value.data)) + last_word));
}

/* Member by member: one that has just been made in pieces is slow to compare as bytes. */
static bool is_same_origin(const struct store_origin *a, const struct store_origin *b)
{
    return a->pid == b->pid && a->tid == b->tid && a->status == b->status && a->uid == b->uid &&
           a->host == b->host && a->thread == b->thread && a->clock == b->clock &&
           a->source == b->source;
}

static const struct recent_name *intern_name(struct store *store, struct text name)
{
    size_t ends = name.length ? 5 * (uint8_t)name.data[0] + (uint8_t)name.data[name.length - 1] : 0;
    struct recent_name *recent = &store->intake->names[(ends + 11 * name.length) % RECENT_NAMES];

    if (!recent->last || !text_equal(recent->text, name)) {
        uint32_t number = table_add(&store->names, name, NULL);
        *recent = (struct recent_name){table_key(&store->names, number),
                                       table_value(&store->names, number), number};
        store->has_pthread_names |= text_starts_with(name, TEXT("pthread."));
    }
    return recent;
}

static void bloom_add(struct store_chunk *chunk, uint64_t id)
{
    size_t word;
    uint64_t bits = bloom_bits(id, &word);

    chunk->bloom[word] |= bits;
}

/* In its place, which is all zeros: a copy would stall on the many small stores before it. */
static void fill_record(struct store_record *record, const struct event *event)
{
    const struct event_head *head = &event->head;
    struct time_range extent = event_extent(head);

    record->time = extent.start;
    record->duration = extent.end - extent.start;
    record->id = head->id;
    record->type = head->type;
    record->state = head->state;
    record->has_status = head->has_status;
    record->has_failed = event_has_failed(event);
    record->is_open = head->type == EVENT_SPAN && head->state == SPAN_RUNNING && head->id;
    record->is_state = event_is_state(head);
}

static record_ref append(struct store *store, size_t host, const struct event *event,
                         bool is_successor)
{
    const struct event_head *head = &event->head;
    struct store_chunk *chunk = chunk_with_room(store);
    struct store_record *record = &chunk->records[chunk->count];

    fill_record(record, event);

    const struct store_record *last = chunk->count ? &chunk->records[chunk->count - 1] : &unused;
    const void *last_origin = chunk_value(chunk, last->origin).data;
    value_ref last_clock = last->origin ? ((const struct store_origin *)last_origin)->clock : 0;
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
    const struct recent_name *name = intern_name(store, event->name);

    record->is_successor = is_successor;
    record->name = name->number;
    /* Events of one name mostly have the same fields, and others seldom do. */
    if (event->fields.length && *name->last && store->end - *name->last <= chunk->count)
        record->fields =
            intern(store, chunk, event->fields, store_record(store, *name->last)->fields);
    else if (event->fields.length)
        record->fields = add_value(chunk, event->fields);
    *name->last = store->end;
    record->origin =
        last->origin && is_same_origin(&origin, (const void *)chunk_value(chunk, last->origin).data)
            ? last->origin
            : find_or_add_value(store, chunk, KEY_OF(origin), text_hash(KEY_OF(origin)));
    if (word_at((const char *)head->trace) | word_at((const char *)head->trace + sizeof(uint64_t)))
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
    memset(store->intake->names, 0, sizeof store->intake->names);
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
