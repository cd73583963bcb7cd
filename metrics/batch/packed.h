/*
 * What the writer and the reader of packed blocks share. Each event is written as its difference
 * from the last one of the same name, and the whole is then compressed: see weave-formats(5).
 */
#pragma once

#include "metrics/batch/codec.h"

#define PACKED_MAGIC "WVPK"

enum {
    PACKED_VERSION = 3,
    PACKED_VERSION_WITHOUT_BUNDLES = 2,
    PACKED_NAMES_MAX = 4096, /* a block with more names uses the last slot again and again */
    PACKED_BUNDLE = PACKED_NAMES_MAX + 1, /* in the place of a slot's number */
    PACKED_BODY_MAX = 64 << 20,
    VARINT_MAX = 10,
};

/* Which parts of an event follow, in this order. The commonest fit in one byte. */
enum {
    CHANGED_ID = 1 << 0,
    CHANGED_DURATION = 1 << 1,
    CHANGED_PARENT = 1 << 2,
    CHANGED_PID = 1 << 3,
    CHANGED_TID = 1 << 4,
    CHANGED_STATUS = 1 << 5,
    CHANGED_KIND = 1 << 6,
    CHANGED_TRACE = 1 << 7,
    CHANGED_UID = 1 << 8,
    CHANGED_CLOCK = 1 << 9,
    CHANGED_ANY = (1 << 10) - 1,
};

/* A field starts with its type and these, which refer to the same place in the last event. */
enum {
    SAME_KEY = 0x10,
    SAME_VALUE = 0x20,
    FIELD_TYPE_BITS = 0x0f,
    FIELDS_END = 0xff
};

/* The last event of a name. */
struct packed_slot {
    struct event_head head;
    struct buffer name, fields;
    size_t field_count; /* for a reader that skips the fields */
};

struct packed_state {
    struct packed_slot *slots;
    size_t slot_count, slot_capacity;
    int64_t time; /* of the last event of any name */
    struct clock_tag clock;
};

/* The slot for a name that is new to the block. */
struct packed_slot *packed_state_add(struct packed_state *state, struct text name);
void packed_state_reset(struct packed_state *state);
void packed_state_free(struct packed_state *state);

static inline uint64_t zigzag(int64_t value)
{
    return (uint64_t)value << 1 ^ (uint64_t)(value >> 63);
}

static inline int64_t unzigzag(uint64_t value)
{
    return (int64_t)(value >> 1 ^ -(value & 1));
}
