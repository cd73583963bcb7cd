#include "client/trace/store.h"

struct span_key {
    uint64_t id;
    uint32_t host, uid;
};

struct store *store_new(void)
{
    struct store *store = must_calloc(1, sizeof *store);

    /* References wrap after the first chunk, so that wrapping is no rare case. */
    store->first = store->end = -(record_ref)CHUNK_RECORDS;
    store->names.value_size = sizeof(record_ref);
    store->open.value_size = sizeof(record_ref);
    threads_init(&store->threads);
    return store;
}

static size_t chunk_bytes(const struct chunk *chunk)
{
    return sizeof *chunk + ARRAY_BYTES(chunk->origins) + ARRAY_BYTES(chunk->traces) +
           chunk->extra.capacity;
}

static void chunk_free(struct chunk *chunk)
{
    free(chunk->origins.items);
    free(chunk->traces.items);
    buffer_free(&chunk->extra);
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
    table_clear(&store->names);
    table_clear(&store->open);
    table_clear(&store->origins);
    table_clear(&store->traces);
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

static void *fitted(void *items, size_t count, size_t *capacity, size_t size)
{
    if (count == 0)
        return items;
    *capacity = count;
    return must_realloc(items, count, size);
}

static void seal(struct store *store, struct chunk *chunk)
{
    chunk->origins.items = fitted(chunk->origins.items, chunk->origins.count,
                                  &chunk->origins.capacity, sizeof(struct origin));
    chunk->traces.items = fitted(chunk->traces.items, chunk->traces.count, &chunk->traces.capacity,
                                 sizeof(struct trace_id));
    chunk->extra.data = fitted(chunk->extra.data, chunk->extra.length, &chunk->extra.capacity, 1);
    store->chunk_bytes += chunk_bytes(chunk);
    table_clear(&store->origins);
    table_clear(&store->traces);
}

/*
 * A chunk with few but large records is closed early, so that memory can be given back in small
 * steps. The unused places, and that of NO_RECORD, hold records that are superseded by nothing.
 */
static struct chunk *chunk_with_room(struct store *store)
{
    static const struct record unused = {.is_superseded = true};
    struct chunk *chunk = store->chunks.count ? ARRAY_LAST(store->chunks) : NULL;

    if (chunk && chunk->count < CHUNK_RECORDS && chunk->extra.length < 2 * MEBIBYTE)
        return chunk;
    if (chunk) {
        for (; chunk->count < CHUNK_RECORDS; chunk->count++, store->end++) {
            chunk->records[chunk->count] = unused;
            chunk->records[chunk->count].extra = chunk->extra.length;
        }
        seal(store, chunk);
    }
    chunk = must_calloc(1, sizeof *chunk);
    chunk->extent = NO_RANGE;
    *ARRAY_PUSH(store->chunks) = chunk;
    if (store->end == NO_RECORD) {
        chunk->records[chunk->count++] = unused;
        store->end++;
    }
    return chunk;
}

static uint16_t intern_origin(struct store *store, struct chunk *chunk, const struct origin *origin)
{
    bool added;

    if (chunk->origins.count) {
        uint16_t last = chunk->records[chunk->count - 1].origin;
        if (text_equal(KEY_OF(chunk->origins.items[last]), KEY_OF(*origin)))
            return last;
    }
    uint32_t id = table_add(&store->origins, KEY_OF(*origin), &added);
    if (added)
        *ARRAY_PUSH(chunk->origins) = *origin;
    return id;
}

static uint16_t intern_trace(struct store *store, struct chunk *chunk,
                             const struct event_head *head)
{
    bool added;

    if (!event_has_trace(head))
        return 0;
    if (chunk->traces.count && !memcmp(&ARRAY_LAST(chunk->traces), head->trace, TRACE_ID_SIZE))
        return chunk->traces.count;
    uint32_t id = table_add(&store->traces, KEY_OF(head->trace), &added);
    if (added)
        memcpy(ARRAY_PUSH(chunk->traces), head->trace, TRACE_ID_SIZE);
    return id + 1;
}

static uint32_t intern_name(struct store *store, struct text name)
{
    uint32_t id = table_add(&store->names, name, NULL);

    *(record_ref *)table_value(&store->names, id) = store->end;
    return id;
}

static bool is_logged_error(const struct event *event)
{
    static const char *const prefixes[] = {"err", "crit", "alert", "emerg", "fatal", "panic"};
    struct field level;

    if (event->head.source != SOURCE_LOG || !fields_find(event->fields, TEXT("level"), &level) ||
        level.type != FIELD_STRING)
        return false;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (level.string.length >= strlen(prefixes[i]) &&
            !strncasecmp(level.string.data, prefixes[i], strlen(prefixes[i])))
            return true;
    return false;
}

static struct record record_of(const struct event *event)
{
    const struct event_head *head = &event->head;
    int64_t time = time_clamp(head->time);

    return (struct record){
        .time = time,
        .duration = clamp_i64(head->duration, 0, TIME_LATEST - time),
        .id = head->id,
        .type = head->type,
        .state = head->state,
        .has_parent = head->parent != 0,
        .has_status = head->has_status,
        .has_bad_status = head->has_status && head->status != 0,
        .is_error = is_logged_error(event),
        .is_open = head->type == EVENT_SPAN && head->state == SPAN_RUNNING && head->id,
    };
}

static record_ref append(struct store *store, size_t host, const struct event *event,
                         bool is_successor)
{
    const struct event_head *head = &event->head;
    struct chunk *chunk = chunk_with_room(store);
    struct record record = record_of(event);
    struct origin origin = {
        .clock = head->clock,
        .thread = threads_note(&store->threads, host, event, record_extent(&record)),
        .uid = head->uid,
        .host = host,
        .source = head->source,
        .has_pid = head->pid != 0,
        .has_tid = head->tid != 0,
    };

    ((struct thread *)table_value(&store->threads.table, origin.thread))->newest = store->end;
    record.is_successor = is_successor;
    record.name = intern_name(store, event->name);
    record.origin = intern_origin(store, chunk, &origin);
    record.trace = intern_trace(store, chunk, head);
    record.extra = chunk->extra.length;
    if (record.has_parent) {
        buffer_add(&chunk->extra, &head->parent, sizeof head->parent);
        bloom_add(&chunk->ids, head->parent ^ AS_PARENT);
    }
    if (record.has_bad_status)
        buffer_add(&chunk->extra, &head->status, sizeof head->status);
    buffer_add_text(&chunk->extra, event->fields);
    bloom_add(&chunk->ids, record.id);
    chunk->extent = range_union(chunk->extent, record_extent(&record));
    chunk->records[chunk->count++] = record;
    return store->end++;
}

static uint32_t find_open(const struct store *store, size_t host, const struct event_head *head)
{
    struct span_key key = {head->id, host, head->uid};

    return head->type == EVENT_SPAN ? table_find(&store->open, KEY_OF(key)) : TABLE_NONE;
}

static record_ref supersede(struct store *store, uint32_t open, size_t host,
                            const struct event *event)
{
    record_ref *held = table_value(&store->open, open);
    struct record *old = (struct record *)store_record(store, *held);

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
        struct span_key key = {event->head.id, host, event->head.uid};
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
    struct chunk *chunk = store->chunks.items[0];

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

/* `newest_at` is where a value has the last record that used it. */
static void sweep(const struct store *store, struct table *table, size_t newest_at)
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
    sweep(store, &store->names, 0);
    sweep(store, &store->threads.table, offsetof(struct thread, newest));
}

struct text store_name(const struct store *store, record_ref ref)
{
    return table_key(&store->names, store_record(store, ref)->name);
}

const struct thread *store_thread(const struct store *store, uint32_t thread)
{
    return table_value(&store->threads.table, thread);
}

uint64_t store_parent_id(const struct store *store, record_ref ref)
{
    return chunk_parent_id(store_chunk(store, ref), store_record(store, ref));
}

struct text store_fields(const struct store *store, record_ref ref)
{
    const struct chunk *chunk = store_chunk(store, ref);
    const struct record *record = store_record(store, ref);
    size_t start = record->extra + (record->has_parent ? sizeof(uint64_t) : 0) +
                   (record->has_bad_status ? sizeof(int32_t) : 0);
    size_t end = ref % CHUNK_RECORDS + 1 < chunk->count ? record[1].extra : chunk->extra.length;

    return start < end ? (struct text){chunk->extra.data + start, end - start} : TEXT("");
}

void store_event(const struct store *store, record_ref ref, struct event *event)
{
    const struct chunk *chunk = store_chunk(store, ref);
    const struct record *record = store_record(store, ref);
    const struct origin *origin = store_origin(store, ref);
    const struct thread *thread = store_thread(store, origin->thread);

    event->head = (struct event_head){
        .time = record->time,
        .duration = record->is_superseded ? 0 : record->duration,
        .id = record->id,
        .parent = chunk_parent_id(chunk, record),
        .clock = origin->clock,
        .pid = origin->has_pid ? thread->pid : 0,
        .tid = origin->has_tid ? thread->tid : 0,
        .uid = origin->uid,
        .type = record->type,
        .source = origin->source,
        .state = record->state,
        .has_status = record->has_status,
    };
    if (record->has_bad_status)
        memcpy(&event->head.status,
               chunk->extra.data + record->extra + (record->has_parent ? sizeof(uint64_t) : 0),
               sizeof event->head.status);
    if (record->trace)
        memcpy(event->head.trace, &chunk->traces.items[record->trace - 1], TRACE_ID_SIZE);
    event->name = store_name(store, ref);
    event->fields = store_fields(store, ref);
}

record_ref store_latest(const struct store *store, record_ref ref)
{
    while (ref != NO_RECORD && store_record(store, ref)->is_superseded)
        ref = store_record(store, ref)->duration;
    return ref;
}
