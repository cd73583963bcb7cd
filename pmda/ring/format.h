/*
 * The ring file, as producers and the agent share it: see weave-ring(5).
 *
 * A ring is a pool of chunks, each filled by one thread at a time, so a writer that is killed
 * holds nobody up. A file of zeros is an empty ring. Neither side trusts an index or a length that
 * it reads here.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RING_DEFAULT_DIRECTORY "/run/pcp-weave"
#define RING_MAGIC UINT64_C(0x32676e6972767765) /* "ewvring2" */
#define RING_ENDING "v2.ring"
#define RING_LOSSES_PREFIX "losses."
#define RING_TALLY_ENDINGS \
    { \
        "v1.shell.lost", "v1.marker.lost", "v1.gauge.lost" \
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
    RING_SLOTS = 1000,
    RING_LOSS_STRIPES = 16,
    RING_COUNTER_STRIPES = 32,
    RING_COUNTERS = 512,
    RING_HEADER_SIZE = 32 * RING_CHUNK_SIZE,
    RING_LOSSES_SIZE = 4096,
    RING_BOOT_LENGTH = 32,
};

/* It decides the start of the file's name. */
enum ring_role {
    RING_SHARED,  /* by a user's shells */
    RING_PRIVATE, /* to a process with markers, so that one that drops root can read no other's */
    RING_LOSSES   /* only the start of a header, where a user's private rings keep their accounts */
};

enum ring_state {
    RING_IN_USE,
    RING_REMOVED, /* the agent still reads it, but a successor could not */
    RING_DAMAGED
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

/* In a ring that processes share, a writing thread locks `owner`, a robust mutex, so the kernel
 * frees the slot when the thread exits, execs or is killed. Otherwise it only sets `owner_word`.
 * The next holder carries on in the same chunk. */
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

/* Describes the markers of a private ring's process. */
struct ring_table {
    uint32_t token; /* 0 if there is no table */
    int32_t pid;
    uint32_t size; /* bytes of `markers` that are complete */
    uint32_t counters_used;
    uint32_t stripes_used; /* a bit each */
    char program[16];
    char spare[92];
};

struct ring_header {
    uint64_t magic;
    uint64_t id;        /* random */
    uint32_t capacity;  /* chunks that the file may grow to */
    uint32_t allocated; /* chunks that it has */
    uint32_t slots_used;
    uint32_t reserved;   /* a bit for each of the first chunks that is no longer a hole */
    int64_t wall_offset; /* CLOCK_REALTIME less raw time, at the latest loss */
    uint32_t state;      /* enum ring_state */
    uint32_t is_known;   /* to an agent */
    /* Of the user's private rings: what they have gained that the agent has yet to read, and
     * whether one was removed before any agent knew it. */
    uint32_t new_rings, new_chunks, has_vanished;
    uint32_t spare;

    uint64_t sequence;  /* of the chunk claimed last */
    uint32_t free_hint; /* where to start looking for a free chunk */
    uint32_t releases;  /* goes up when a chunk is freed */
    char spare_too[48];

    struct ring_loss losses[RING_LOSS_STRIPES][RING_LOSS_CAUSES][RING_ACCOUNTS];
    struct ring_table table;
    struct ring_slot slots[RING_SLOTS];
    uint64_t claims[RING_CHUNKS_MAX]; /* 0 for a free chunk, else see ring_claim() */
    char markers[128 << 10];          /* ring_markers, each on a multiple of 8 bytes */
    uint64_t counters[RING_COUNTER_STRIPES][RING_COUNTERS];
};

struct ring_chunk {
    uint32_t written; /* bytes of `data` that are complete */
    uint32_t spare;
    uint64_t read; /* the agent's: bytes that are in its history */
    char data[RING_CHUNK_SIZE - 16];
};

_Static_assert(sizeof(struct ring_header) == RING_HEADER_SIZE, "the header fits");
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

/* A claim says which slot has a chunk. */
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
    RING_WORD,  /* becomes a number if it reads as one */
    RING_OBJECT /* JSON; if it is the only field, its members take its place */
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

/* Its hits in count-only mode are `hits` plus its counter in each stripe. */
struct ring_marker {
    uint64_t hits;
    uint64_t reported; /* the agent's */
    uint32_t counter;  /* an index + 1, or 0 */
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
