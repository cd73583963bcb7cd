/*
 * The ring file, as producers and the agent share it: see weave-ring(5).
 *
 * All of a user's processes write to one file. It is a pool of chunks, each filled by one thread
 * at a time, so a writer that is killed holds nobody up and a fork needs no new file. A file of
 * zeros is an empty ring. Neither side trusts an index or a length that it reads here.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RING_DEFAULT_DIRECTORY "/run/pcp-weave"
#define RING_MAGIC UINT64_C(0x31676e6972767765) /* "ewvring1" */
/* The names are UID.BOOT.v1.ring and UID.BOOT.v1.SOURCE.lost. */
#define RING_VERSION_TAG "v1"
#define RING_TALLY_ENDINGS \
    { \
        "shell.lost", "marker.lost", "gauge.lost" \
    }

#define SHARED_LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define SHARED_STORE(place, value) __atomic_store_n(&(place), (value), __ATOMIC_RELEASE)
#define SHARED_ADD(place, value) __atomic_fetch_add(&(place), (value), __ATOMIC_ACQ_REL)
#define SHARED_SWAP_IF(place, expected, value) \
    __sync_bool_compare_and_swap(&(place), expected, value)

enum {
    RING_CHUNK_SIZE = 16384,
    RING_CHUNKS_MIN = 32,
    RING_CHUNKS_DEFAULT = 4064,
    RING_CHUNKS_MAX = 16352,
    RING_SLOTS = 2048,
    RING_TABLES = 1024,
    RING_TABLE_CHUNKS = 8,
    RING_LOSS_STRIPES = 16,
    RING_HEADER_SIZE = 32 * RING_CHUNK_SIZE,
    RING_BOOT_LENGTH = 32,
    /* Bytes of the file that are locked, through open file descriptions that mappings hold. */
    RING_LOCK_MAPPED = 0, /* shared by every producer */
    RING_LOCK_TABLES = 1, /* and one byte for each table, by its process */
};

/* What a dropped record was. The first two are also the sources of records. */
enum ring_account {
    RING_SHELL,
    RING_MARKER,
    RING_GAUGE,
    RING_ACCOUNTS
};

enum ring_loss_cause {
    RING_WAS_FULL,
    RING_HAD_NO_SLOT,
    RING_LOSS_CAUSES
};

struct ring_loss {
    uint64_t count;
    uint64_t reported; /* the agent's */
    int64_t first, last;
};

/* A writing thread holds `owner`, a robust mutex, so the kernel frees the slot when the thread
 * exits, execs or is killed. The next holder carries on in the same chunk. */
struct ring_slot {
    union {
        pthread_mutex_t owner;
        uint32_t owner_word;
        char owner_space[64];
    };
    uint64_t current; /* see ring_place() */
    uint32_t token;   /* of the holder's process */
    uint32_t ready;   /* `owner` is initialised */
    char spare[48];
};

/* The markers of one process. */
struct ring_table {
    uint32_t token; /* 0 while it is free or being made */
    int32_t pid;
    uint16_t chunks[RING_TABLE_CHUNKS]; /* each an index + 1, or 0 */
    uint32_t changes;                   /* goes up when a marker is added */
    uint32_t counting;                  /* some marker has been in count-only mode */
    char program[16];
};

struct ring_header {
    uint64_t magic;
    uint64_t id;        /* random */
    uint32_t capacity;  /* chunks that the file may grow to */
    uint32_t allocated; /* chunks that it has */
    uint32_t slots_used, tables_used;
    int64_t wall_offset; /* CLOCK_REALTIME less raw time, at the latest loss */
    uint32_t is_retired; /* the agent has found the file removed or damaged */
    char spare[20];

    uint64_t sequence;  /* of the chunk claimed last */
    uint32_t free_hint; /* where to start looking for a free chunk */
    uint32_t releases;  /* goes up when a chunk is freed */
    char spare_too[48];

    struct ring_slot slots[RING_SLOTS];
    uint64_t claims[RING_CHUNKS_MAX]; /* 0 for a free chunk, else see ring_claim() */
    struct ring_loss losses[RING_LOSS_STRIPES][RING_LOSS_CAUSES][RING_ACCOUNTS];
    struct ring_table tables[RING_TABLES];
};

struct ring_chunk {
    uint32_t written; /* bytes of `data` that are complete */
    uint32_t spare;
    uint64_t read; /* the agent's: bytes that are in its history */
    char data[RING_CHUNK_SIZE - 16];
};

_Static_assert(sizeof(struct ring_header) <= RING_HEADER_SIZE, "the header fits");
_Static_assert(offsetof(pthread_mutex_t, __data.__lock) == 0, "the futex starts the mutex");

static inline size_t ring_file_size(uint32_t chunks)
{
    return RING_HEADER_SIZE + (size_t)chunks * RING_CHUNK_SIZE;
}

static inline struct ring_chunk *ring_chunk_at(struct ring_header *header, uint32_t index)
{
    return (struct ring_chunk *)((char *)header + ring_file_size(index));
}

static inline bool ring_slot_is_held(const struct ring_slot *slot)
{
    enum {
        THREAD_ID = 0x3fffffff /* the kernel clears it when the holder dies */
    };
    return SHARED_LOAD(slot->ready) && (SHARED_LOAD(slot->owner_word) & THREAD_ID) != 0;
}

/* A claim says who has a chunk: a slot, or RING_SLOTS + a table. */
static inline uint64_t ring_claim(uint64_t sequence, uint32_t holder)
{
    return sequence << 24 | (holder + 1);
}

/* A place says which chunk a slot is filling: an index + 1, or 0. The slot's chunks with an
 * earlier sequence are finished. Each new holder changes `tenancy`, so that the agent cannot take
 * a chunk away on the strength of the last holder's death. */
static inline uint64_t ring_place(uint64_t sequence, uint8_t tenancy, uint16_t chunk)
{
    return sequence << 24 | (uint64_t)tenancy << 16 | chunk;
}

static inline uint64_t ring_sequence_of(uint64_t claim_or_place)
{
    return claim_or_place >> 24;
}

static inline uint32_t ring_holder_of(uint64_t claim)
{
    return (uint32_t)(uint16_t)claim - 1;
}

static inline uint8_t ring_tenancy_of(uint64_t place)
{
    return (uint8_t)(place >> 16);
}

/* UINT32_MAX for none. */
static inline uint32_t ring_chunk_of(uint64_t place)
{
    return (uint32_t)(uint16_t)place - 1;
}

/*
 * Records. Each starts on a multiple of 8 bytes, and a chunk can be read alone: the anchor,
 * context and definition that a record leans on come before it in the same chunk.
 */

enum ring_kind {
    KIND_ANCHOR = 1,
    KIND_CONTEXT,
    KIND_DEFINITION,
    KIND_POINT, /* [parent] [time] values */
    KIND_START, /* [parent] [time] ring_span values */
    KIND_END,   /* [time] ring_span values */
    KIND_SPAN,  /* [parent] [time] ring_span end_time values */
    KIND_GAUGE, /* values: one double */
    KIND_LOSS,  /* ring_span, whose id is the count or all ones */
    KIND_MASK = 0x0f,
    KIND_HAS_TIME = 0x40,
    KIND_HAS_PARENT = 0x80,
};

enum {
    RING_DEFINITIONS = 64,
    RING_NO_DEFINITION = 0xff, /* for an end without fields */
    RING_FIELDS_MAX = 64,
    RING_NAME_MAX = 255,
    RING_ANCHOR_REACH = 1 << 26, /* ticks */
};

struct ring_record {
    uint8_t kind;
    uint8_t definition;
    uint16_t size;  /* with this head */
    uint32_t ticks; /* since the anchor */
};

struct ring_anchor {
    struct ring_record head;
    int64_t raw; /* CLOCK_MONOTONIC_RAW, outside any time namespace */
    int64_t wall;
    uint32_t ticks_are_tsc; /* else they are ns */
    uint32_t spare;
};

struct ring_context {
    struct ring_record head;
    int32_t pid, tid;
    uint32_t token, parent_token; /* random names of the process, and of the one that forked it */
    uint64_t pid_namespace;       /* its inode, or 0 */
    uint8_t trace[16];
};

enum ring_type {
    RING_INT = 1,
    RING_UINT,
    RING_DOUBLE,
    RING_BOOL,
    RING_STRING, /* this and the rest are text */
    RING_BYTES,
    RING_WORD /* becomes a number if it reads as one */
};

/* Then the name, the format, and for each field a byte of type, a byte of length and the key. The
 * values of a record are 8 bytes for a number, and 2 bytes of length before text. With a format,
 * the fields are its arguments. */
struct ring_definition {
    struct ring_record head;
    uint8_t source;
    uint8_t name_length;
    uint8_t field_count;
    uint8_t has_format;
    uint16_t format_length;
    uint16_t spare;
};

enum ring_span_flag {
    SPAN_HAS_STATUS = 1,
    SPAN_WAS_CUT_SHORT = 2,
    SPAN_PARENT_MAY_END = 4,
    SPAN_INFER_END = 8, /* in an end: the span goes on, as if it had started with this flag */
};

struct ring_span {
    uint64_t id;
    uint32_t flags;
    int32_t status;
};

/* The chunks of a table hold these, each on a multiple of 8 bytes. */
struct ring_marker {
    uint64_t hits;     /* in count-only mode */
    uint64_t reported; /* the agent's */
    uint8_t mode;      /* enum marker_mode; the agent changes it */
    uint8_t name_length;
    char name[];
};

static inline size_t ring_align(size_t size)
{
    return (size + 7) & ~(size_t)7;
}

static inline size_t ring_marker_size(size_t name_length)
{
    return ring_align(offsetof(struct ring_marker, name) + name_length);
}

/* A .lost file counts in the seconds of its modification time, modulo this. */
#define RING_TALLY_MODULUS (INT64_C(1) << 31)
