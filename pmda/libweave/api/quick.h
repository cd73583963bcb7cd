/*
 * The usual way of a record: its site has written to the current chunk before, and there is room.
 * Whatever is not usual goes through writer_write(), which makes the next one so.
 */
#pragma once

#include "pmda/libweave/api/context.h"

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE static inline __attribute__((always_inline))

enum {
    QUICK_FIXED_MAX = 32 /* the head, the parent and the span */
};

/*
 * Returns where the record's own parts go, with room for `size` bytes; then call quick_end() or
 * writer_leave(). NULL if the long way must be taken. `site` is 0 for a record with no definition.
 */
ALWAYS_INLINE char *quick_begin(uint32_t site, size_t size, uint64_t now, struct ring_record *head)
{
    struct ring_writer *writer = thread_writers;
    if (UNLIKELY(writer->busy))
        return NULL;
    writer_enter(writer, __builtin_dwarf_cfa());
    uint64_t ticks = now - writer->anchor;
    if (UNLIKELY((uintptr_t)writer->cursor + QUICK_FIXED_MAX + size > (uintptr_t)writer->limit ||
                 writer->generation != process_generation() || ticks >= RING_ANCHOR_REACH))
        goto unusual;
    head->ticks = (uint32_t)ticks;
    char *at = writer->cursor + sizeof *head;
    if (!site) {
        head->definition = RING_NO_DEFINITION;
        if (writer->has_context)
            return at;
        goto unusual;
    }

    head->definition = site % RING_DEFINITIONS;
    if (UNLIKELY(writer->defined[site % RING_DEFINITIONS] != site ||
                 memcmp(writer->trace, thread_context.trace, sizeof writer->trace) != 0))
        goto unusual;
    if (!thread_context.span)
        return at;
    head->kind |= KIND_HAS_PARENT;
    return put_bytes(at, &thread_context.span, sizeof thread_context.span);
unusual:
    writer_leave(writer);
    return NULL;
}

ALWAYS_INLINE void quick_end(struct ring_record head, const char *end)
{
    struct ring_writer *writer = thread_writers;
    char *start = writer->cursor;
    head.size = ring_align(end - start);
    *(struct ring_record *)start = head;
    writer_commit(writer, start + head.size);
    writer_leave(writer);
}

/* What a hit has to record, for the long way. */
struct marker_hit {
    enum ring_kind kind;
    const struct weave_field *fields;
    size_t count;
    const char *format;
    uint32_t site; /* see struct pending_record */
    uint64_t id;
};

/* Shows it to the site's probe, if there is one, and writes it. */
bool hit_record(const struct weave_site_ *site, struct marker_hit hit);
