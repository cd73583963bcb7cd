/*
 * The events of all hosts, compact and in the order in which they came. Nothing here is locked:
 * one thread uses a store and all that is built on it.
 *
 * A record never changes its place. A span's final record supersedes its running one, and memory
 * is given back a chunk at a time, oldest first.
 */
#pragma once

#include "client/trace/threads.h"
#include "metrics/filter/filter.h"

/* Counts up and wraps round, so compare two only by store_is_older(). */
typedef uint32_t record_ref;
#define NO_RECORD ((record_ref)0)

enum {
    CHUNK_RECORDS = 4096,
    CHUNK_BLOOM_WORDS = 1024,
    STORE_RECORDS_MAX = (1 << 29) - 2 * CHUNK_RECORDS,
};

/* The records of a chunk share equal values, and refer to them by this number. 0 is empty.
 */
typedef uint16_t value_ref;

struct store_record {
    int64_t time;
    int64_t duration; /* once superseded: the record_ref of its successor */
    uint64_t id;      /* or a loss's count */
    uint32_t name;    /* in store->names */
    value_ref origin, parent, trace, fields;
    uint8_t type;  /* enum event_type */
    uint8_t state; /* enum span_state, or enum loss_cause */
    bool has_status : 1;
    bool has_failed : 1;
    bool is_open : 1;       /* running, and a final record may come */
    bool is_superseded : 1; /* see `duration` */
    bool is_dropped : 1;    /* superseded by nothing: see store_drop_running() */
    bool is_successor : 1;  /* an earlier record has the same span as running */
    bool is_state : 1;      /* see event_is_state() */
};

/* What neighbouring records mostly share. */
struct __attribute__((packed)) store_origin {
    int32_t pid, tid, status;
    uint32_t uid, host;
    uint32_t thread; /* for store_thread(), if the store names threads */
    value_ref clock;
    uint8_t source;
};

struct store_chunk {
    uint32_t count;
    struct time_range extent;
    struct buffer values;
    ARRAY_OF(uint32_t) value_starts;   /* and then the end of the last */
    uint64_t bloom[CHUNK_BLOOM_WORDS]; /* a Bloom filter of the ids of its spans and parents */
    struct store_record records[CHUNK_RECORDS];
};

/* The id of a parent enters the filter changed by this, to tell it from the id of a span. */
#define BLOOM_AS_PARENT UINT64_C(0x5bd1e9955bd1e995)

static inline uint64_t hash_of_id(uint64_t id)
{
    return (id ^ id >> 32) * UINT64_C(0x9e3779b97f4a7c15);
}

/* An id sets four bits of one word. */
static inline uint64_t bloom_bits(uint64_t id, size_t *word)
{
    uint64_t hash = hash_of_id(id), bit = 1;

    *word = (hash >> 48) % CHUNK_BLOOM_WORDS;
    return bit << (hash >> 24 & 63) | bit << (hash >> 30 & 63) | bit << (hash >> 36 & 63) |
           bit << (hash >> 42 & 63);
}

struct store {
    ARRAY_OF(struct store_chunk *) chunks;
    record_ref first, end;
    size_t count;       /* of events, with a span counted once */
    struct table names; /* the last record_ref with each */
    struct table open;  /* the record_ref of each span that is running */
    ARRAY_OF(const char *) host_names;
    bool has_unbounded_spans; /* on a clock with no bound; the system's spans do not count */
    bool has_pthread_names;   /* any name begins as those of the pthread wrapper do */
    bool names_threads;       /* set it before the first event, if `threads` is needed */
    struct threads threads;

    /* Private. */
    size_t chunk_bytes; /* of all chunks but the last */
    struct store_intake *intake;
};

struct store *store_new(void);
void store_free(struct store *store);
size_t store_bytes(const struct store *store);

/* `name` must last until it is replaced. */
void store_name_host(struct store *store, size_t host, const char *name);
const char *store_host_name(const struct store *store, size_t host);

/* Whether one more event would be more than a tree can number. */
static inline bool store_is_full(const struct store *store)
{
    return store->end - store->first >= STORE_RECORDS_MAX;
}

/* Returns NO_RECORD for a span that is already known to be running. */
record_ref store_add(struct store *store, size_t host, const struct event *event);
/* Whether `event` is the end of a span that is held as running. */
bool store_awaits(const struct store *store, size_t host, const struct event *event);

/* Drops the oldest chunks until `bytes` are free or one is left. Running spans stay. */
void store_evict(struct store *store, size_t bytes);

static inline bool store_holds(const struct store *store, record_ref ref)
{
    return ref != NO_RECORD && ref - store->first < store->end - store->first;
}

static inline bool store_is_older(record_ref a, record_ref b)
{
    return (int32_t)(a - b) < 0;
}

/* The functions from here on take a record that the store holds. */
static inline const struct store_chunk *store_chunk(const struct store *store, record_ref ref)
{
    return store->chunks.items[(ref - store->first) / CHUNK_RECORDS];
}

static inline const struct store_record *store_record(const struct store *store, record_ref ref)
{
    return &store_chunk(store, ref)->records[ref % CHUNK_RECORDS];
}

static inline struct text chunk_value(const struct store_chunk *chunk, value_ref value)
{
    const uint32_t *start = &chunk->value_starts.items[value];

    return (struct text){chunk->values.data + start[0], start[1] - start[0]};
}

static inline const struct store_origin *store_origin(const struct store *store, record_ref ref)
{
    return (const void *)chunk_value(store_chunk(store, ref), store_record(store, ref)->origin)
        .data;
}

static inline uint64_t store_parent_id(const struct store *store, record_ref ref)
{
    value_ref parent = store_record(store, ref)->parent;

    return parent ? word_at(chunk_value(store_chunk(store, ref), parent).data) : 0;
}

/* The bytes of its trace's id; empty if it has none. */
static inline struct text store_trace(const struct store *store, record_ref ref)
{
    return chunk_value(store_chunk(store, ref), store_record(store, ref)->trace);
}

static inline struct text store_fields(const struct store *store, record_ref ref)
{
    return chunk_value(store_chunk(store, ref), store_record(store, ref)->fields);
}

/* Records with one key have the same fields, so what was read of them can be reused. */
static inline uint64_t store_fields_key(const struct store *store, record_ref ref)
{
    return (uint64_t)(ref / CHUNK_RECORDS) << 16 | store_record(store, ref)->fields;
}

static inline const struct source_traits *store_traits(const struct store *store, record_ref ref)
{
    return source_traits(store_origin(store, ref)->source);
}

static inline bool store_is_program(const struct store *store, record_ref ref)
{
    return store_traits(store, ref)->is_process && !store_record(store, ref)->is_state &&
           store_record(store, ref)->type == EVENT_SPAN;
}

/* Whether a program made it through libweave, or a preloaded wrapper did. */
static inline bool store_is_marker(const struct store *store, record_ref ref)
{
    const struct source_traits *traits = store_traits(store, ref);

    return !traits->is_script && !traits->is_process && !traits->is_system && !traits->is_text;
}

/* These tell processes, and threads, of all hosts apart. A first thread has its process's key. */
static inline uint64_t key_on_host(uint32_t host, int32_t id)
{
    return ((uint64_t)host + 1) << 32 | (uint32_t)id;
}

static inline uint64_t process_key(const struct store_origin *origin)
{
    return key_on_host(origin->host, origin->pid);
}

static inline uint64_t thread_key(const struct store_origin *origin)
{
    return key_on_host(origin->host, origin->tid ?: origin->pid);
}

/* An event's times as a store holds them, so that sums and differences cannot overflow. */
static inline struct time_range event_extent(const struct event_head *head)
{
    int64_t start = time_clamp(head->time);

    return (struct time_range){start, start + clamp_i64(head->duration, 0, TIME_LATEST - start)};
}

/* It ends at TIME_OPEN while the span runs. */
static inline struct time_range record_extent(const struct store_record *record)
{
    return (struct time_range){record->time,
                               record->is_open ? TIME_OPEN : record->time + record->duration};
}

struct text store_name(const struct store *store, record_ref ref);
struct clock_tag store_clock(const struct store *store, record_ref ref);
const struct thread_info *store_thread(const struct store *store, uint32_t thread);
/* The event borrows from the store, until the store next changes. */
void store_event(const struct store *store, record_ref ref, struct event *event);
/* The newest record of the same span. */
record_ref store_latest(const struct store *store, record_ref ref);

/* Which events to show or count. Both parts are borrowed, and either may be NULL. */
struct record_filter {
    struct filter *filter;
    const struct table *hidden_names;
};

/* A loss always passes. */
bool record_filter_passes(const struct record_filter *filter, const struct store *store,
                          record_ref ref);

/* Forgets the running spans that fail the filter, for when their ends will no longer be sent. */
void store_drop_running(struct store *store, const struct record_filter *filter);
