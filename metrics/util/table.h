/*
 * Interns keys as small numbers, each with a value of a fixed size that never moves.
 * A removed key's number is used again. One thread at a time.
 */
#pragma once

#include "metrics/util/array.h"
#include "metrics/util/text.h"

#define TABLE_NONE UINT32_MAX

/* The bytes of a structure as a key. It must have no padding. */
#define KEY_OF(object) ((struct text){(const char *)&(object), sizeof(object)})

/* Set `value_size`, and the rest to zero. */
struct table {
    size_t value_size;
    size_t count, bytes;
    ARRAY_OF(struct table_entry *) entries; /* by number; NULL where one was removed */
    ARRAY_OF(uint32_t) spare;
    struct table_slot *slots; /* open-addressed by the keys' hashes */
    size_t slot_count;
};

/* Leaves it empty and usable. */
void table_clear(struct table *table);

/* A new key's value is all zeros. `added` may be NULL. */
uint32_t table_add(struct table *table, struct text key, bool *added);
uint32_t table_find(const struct table *table, struct text key);
void table_remove(struct table *table, uint32_t id);
/* Adds the key if it is missing and removes it if not. Returns whether it is there now. */
bool table_toggle(struct table *table, struct text key);

static inline bool table_has(const struct table *table, struct text key)
{
    return table->count && table_find(table, key) != TABLE_NONE;
}

/* Every number is below this. */
static inline uint32_t table_limit(const struct table *table)
{
    return table->entries.count;
}

/* NULL for a number that is not in use. */
void *table_value(const struct table *table, uint32_t id);
/* There is a NUL after it. */
struct text table_key(const struct table *table, uint32_t id);
