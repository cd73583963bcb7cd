/*
 * A thread's end of the ring. A record is written between writer_enter() and writer_leave(), and
 * exists from writer_commit() on. A signal handler that interrupts this gets a second writer.
 */
#pragma once

#include "pmda/libweave/lease.h"
#include "pmda/libweave/weave_field.h"
#include "pmda/ring/system.h"

#include <string.h>

struct ring_writer {
    uintptr_t busy; /* while writing: an address on the caller's stack */
    char *cursor;
    char *limit; /* for all but ends; NULL when the next record needs writer_write() */
    struct ring_lease lease;
    uint64_t anchor; /* in ticks */
    uint32_t generation;
    bool has_anchor, has_context;
    int32_t pid; /* these two as in the last context */
    uint8_t trace[16];
    uint16_t defined[RING_DEFINITIONS]; /* the number of the site that each stands for */

    uint64_t checked; /* when it last asked whether the process is due, in ticks */
    uint32_t token;   /* of the process that took the slot */
    int32_t tid;
    uint32_t releases; /* the ring's, when last seen */
    uint32_t backlog;  /* chunks claimed, less those that the ring has freed since */
    bool is_starved;   /* no chunk was free at `releases` */
};

extern THREAD_LOCAL struct ring_writer thread_writers[2];

struct pending_record {
    enum ring_kind kind;
    enum ring_account account;
    const char *name;   /* NULL for an end */
    const char *format; /* or NULL */
    uint32_t site;      /* a number that stands for the name, format, keys and types; or 0 */
    const struct weave_field *fields;
    size_t field_count;
    const uint8_t *trace; /* or NULL */
    int32_t pid;          /* 0 for this process */
    uint64_t parent;
    int64_t time; /* 0 for now */
    struct ring_span span;
    int64_t end_time;
};

/* Writes any record, or counts it as lost. Keeps errno. */
bool writer_write(const struct pending_record *record);

static inline bool field_is_text(const struct weave_field *field)
{
    return field->type >= WEAVE_TYPE_STR;
}

static inline uint64_t writer_ticks(void)
{
    if (SHARED_LOAD(process.uses_tsc))
        return system_tsc();
    return SHARED_LOAD(confinement) == CONFINED_TO_NOTHING ? 0 : system_clock(CLOCK_MONOTONIC_RAW);
}

static inline void writer_enter(struct ring_writer *writer, const void *stack)
{
    writer->busy = (uintptr_t)stack;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

static inline void writer_leave(struct ring_writer *writer)
{
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    writer->busy = 0;
}

static inline void writer_commit(struct ring_writer *writer, char *end)
{
    writer->cursor = end;
    SHARED_STORE(writer->lease.chunk->written, (uint32_t)(end - writer->lease.chunk->data));
}

static inline char *put_bytes(char *at, const void *data, size_t size)
{
    memcpy(at, data, size);
    return at + size;
}

static inline char *put_text(char *at, const void *data, size_t length)
{
    uint16_t prefix = (uint16_t)length;
    at = put_bytes(at, &prefix, sizeof prefix);
    return length ? put_bytes(at, data, length) : at;
}
