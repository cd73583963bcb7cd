#include "metrics/util/table.h"

struct table_entry {
    uint64_t key_length;
    char value[]; /* and then the key */
};

/* With the hash here, neither a search for a new key nor growth has to touch any entry. */
struct table_slot {
    uint32_t hash;
    uint32_t after_id; /* the entry's number plus 1, or 0 if the slot is free */
};

enum {
    FIRST_SLOTS = 16,
    ENTRY_OVERHEAD = sizeof(struct table_entry) + 3 * sizeof(struct table_slot) + 3 * sizeof(void *)
};

/* By words, since most keys are structures and every event looks up a few. */
static uint32_t hash_of(struct text key)
{
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t hash = key.length, word;
    size_t at = 0;

    for (; at + sizeof word <= key.length; at += sizeof word) {
        memcpy(&word, key.data + at, sizeof word);
        hash = (hash ^ word) * odd;
        hash ^= hash >> 32;
    }
    for (word = 0; at < key.length; at++)
        word = word << 8 | (uint8_t)key.data[at];
    return ((hash ^ word) * odd) >> 32;
}

static struct text key_of(const struct table *table, const struct table_entry *entry)
{
    return (struct text){entry->value + table->value_size, entry->key_length};
}

/* By the hash's top bits, so that growth moves the slots in order. */
static size_t home_of(const struct table *table, uint32_t hash)
{
    return (uint64_t)hash * table->slot_count >> 32;
}

static size_t after(const struct table *table, size_t slot)
{
    return (slot + 1) & (table->slot_count - 1);
}

/* The slot that has the key, or else the free one where it belongs. */
static struct table_slot *slot_for(const struct table *table, struct text key, uint32_t hash)
{
    for (size_t at = home_of(table, hash);; at = after(table, at)) {
        struct table_slot *slot = &table->slots[at];
        if (!slot->after_id ||
            (slot->hash == hash && text_equal(table_key(table, slot->after_id - 1), key)))
            return slot;
    }
}

static void grow(struct table *table)
{
    struct table_slot *old = table->slots;
    size_t old_count = table->slot_count;

    table->slot_count = old_count ? 2 * old_count : FIRST_SLOTS;
    table->slots = must_calloc(table->slot_count, sizeof *table->slots);
    for (size_t i = 0; i < old_count; i++) {
        if (!old[i].after_id)
            continue;
        size_t at = home_of(table, old[i].hash);
        while (table->slots[at].after_id)
            at = after(table, at);
        table->slots[at] = old[i];
    }
    free(old);
}

/* Closes the gap, so that every later slot can still be reached from its home. */
static void free_slot(struct table *table, size_t gap)
{
    size_t mask = table->slot_count - 1;

    for (size_t at = after(table, gap); table->slots[at].after_id; at = after(table, at)) {
        if (((at - home_of(table, table->slots[at].hash)) & mask) >= ((at - gap) & mask)) {
            table->slots[gap] = table->slots[at];
            gap = at;
        }
    }
    table->slots[gap].after_id = 0;
}

void table_clear(struct table *table)
{
    for (size_t i = 0; i < table->entries.count; i++)
        free(table->entries.items[i]);
    free(table->entries.items);
    free(table->spare.items);
    free(table->slots);
    *table = (struct table){.value_size = table->value_size};
}

uint32_t table_add(struct table *table, struct text key, bool *added)
{
    if (table->count >= table->slot_count / 8 * 5)
        grow(table);

    uint32_t hash = hash_of(key);
    struct table_slot *slot = slot_for(table, key, hash);
    if (added)
        *added = !slot->after_id;
    if (slot->after_id)
        return slot->after_id - 1;

    struct table_entry *entry = must_calloc(1, sizeof *entry + table->value_size + key.length + 1);
    uint32_t id =
        table->spare.count ? table->spare.items[--table->spare.count] : table->entries.count;
    entry->key_length = key.length;
    if (key.length)
        memcpy(entry->value + table->value_size, key.data, key.length);
    *(id < table->entries.count ? &table->entries.items[id] : ARRAY_PUSH(table->entries)) = entry;
    *slot = (struct table_slot){hash, id + 1};
    table->count++;
    table->bytes += ENTRY_OVERHEAD + table->value_size + key.length;
    return id;
}

uint32_t table_find(const struct table *table, struct text key)
{
    const struct table_slot *slot = table->count ? slot_for(table, key, hash_of(key)) : NULL;

    return slot && slot->after_id ? slot->after_id - 1 : TABLE_NONE;
}

void table_remove(struct table *table, uint32_t id)
{
    struct table_entry *entry = table->entries.items[id];
    struct text key = key_of(table, entry);

    free_slot(table, slot_for(table, key, hash_of(key)) - table->slots);
    table->entries.items[id] = NULL;
    *ARRAY_PUSH(table->spare) = id;
    table->count--;
    table->bytes -= ENTRY_OVERHEAD + table->value_size + entry->key_length;
    free(entry);
}

bool table_toggle(struct table *table, struct text key)
{
    bool added;
    uint32_t id = table_add(table, key, &added);

    if (!added)
        table_remove(table, id);
    return added;
}

void *table_value(const struct table *table, uint32_t id)
{
    struct table_entry *entry = id < table->entries.count ? table->entries.items[id] : NULL;

    return entry ? entry->value : NULL;
}

struct text table_key(const struct table *table, uint32_t id)
{
    return key_of(table, table->entries.items[id]);
}
