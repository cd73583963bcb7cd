/*
 * The events of all hosts, compact and in the order in which they came. Layouts (layout.h) index
 * them for drawing. Nothing here is locked: one thread uses a store and all that is built on it.
 *
 * A record never changes its place. A span's final record supersedes its running one, and memory
 * is given back a chunk at a time, oldest first.
 */
#pragma once

#include "metrics/event/event.h"
#include "client/trace/bloom.h"
#include "client/dashboard/model/threads.h"

/* Counts up and wraps round, so compare two only by store_is_older(). */
typedef uint32_t record_ref;
#define NO_RECORD ((record_ref)0)

enum {
    CHUNK_RECORDS = 4096
};

/* Parents share a chunk's filter with ids, and differ from them by this. */
#define AS_PARENT UINT64_C(0x5bd1e9955bd1e995)

struct record {
    int64_t time;
    int64_t duration; /* once superseded: the record_ref of its successor */
    uint64_t id;      /* or a loss's count */
    uint32_t name;
    uint32_t extra;         /* where its parent, status and fields start in the chunk's bytes */
    uint16_t origin, trace; /* in the chunk's arrays; trace counts from 1 */
    uint8_t type;           /* enum event_type */
    uint8_t state;          /* enum span_state, or enum loss_cause */
    bool has_parent : 1;
    bool has_status : 1;
    bool has_bad_status : 1;
    bool is_error : 1;      /* a log line that says so */
    bool is_open : 1;       /* running, and a final record may come */
    bool is_superseded : 1; /* see `duration` */
    bool is_successor : 1;  /* an earlier record has the same span as running */
};

/* What neighbouring records mostly share. */
struct origin {
    struct clock_tag clock;
    uint32_t thread, uid, host;
    uint8_t source;
    uint8_t has_pid, has_tid, unused;
};

struct trace_id {
    uint8_t bytes[TRACE_ID_SIZE];
};

struct chunk {
    uint32_t count;
    struct time_range extent; /* corrected */
    ARRAY_OF(struct origin) origins;
    ARRAY_OF(struct trace_id) traces;
    struct buffer extra;
    struct bloom ids; /* and the parents */
    struct record records[CHUNK_RECORDS];
};

struct store {
    ARRAY_OF(struct chunk *) chunks;
    record_ref first, end;
    size_t count;                 /* of events, with a span counted once */
    size_t chunk_bytes;           /* of all chunks but the last */
    struct table names;           /* the last record_ref with each */
    struct table open;            /* the record_ref of each span that is running */
    struct table origins, traces; /* of the last chunk */
    struct threads threads;
    ARRAY_OF(const char *) host_names; /* borrowed; for filters */
};

struct store *store_new(void);
void store_free(struct store *store);
size_t store_bytes(const struct store *store);

/* `name` must last until it is replaced. */
void store_name_host(struct store *store, size_t host, const char *name);
const char *store_host_name(const struct store *store, size_t host);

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

/* The rest take a record that the store holds. */
static inline const struct chunk *store_chunk(const struct store *store, record_ref ref)
{
    return store->chunks.items[(ref - store->first) / CHUNK_RECORDS];
}

static inline const struct record *store_record(const struct store *store, record_ref ref)
{
    return &store_chunk(store, ref)->records[ref % CHUNK_RECORDS];
}

static inline const struct origin *store_origin(const struct store *store, record_ref ref)
{
    return &store_chunk(store, ref)->origins.items[store_record(store, ref)->origin];
}

static inline uint64_t chunk_parent_id(const struct chunk *chunk, const struct record *record)
{
    uint64_t parent = 0;

    if (record->has_parent)
        memcpy(&parent, chunk->extra.data + record->extra, sizeof parent);
    return parent;
}

static inline bool record_has_failed(const struct record *record)
{
    return record->has_bad_status || record->is_error || record->type == EVENT_LOSS ||
           (record->type == EVENT_SPAN && record->state == SPAN_UNFINISHED);
}

/* Corrected. */
static inline struct time_range record_extent(const struct record *record)
{
    return (struct time_range){record->time,
                               record->is_open ? TIME_OPEN : record->time + record->duration};
}

struct text store_name(const struct store *store, record_ref ref);
const struct thread *store_thread(const struct store *store, uint32_t thread);
uint64_t store_parent_id(const struct store *store, record_ref ref);
struct text store_fields(const struct store *store, record_ref ref);
/* The event borrows from the store, until the store next changes. */
void store_event(const struct store *store, record_ref ref, struct event *event);
/* The newest record of the same span. */
record_ref store_latest(const struct store *store, record_ref ref);
