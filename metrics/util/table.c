#include "metrics/util/table.h"

struct table_entry {
    struct hash_link link;
    uint32_t id, key_length;
    char value[]; /* and then the key */
};

enum {
    ENTRY_OVERHEAD = sizeof(struct table_entry) + 4 * sizeof(void *)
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

static struct table_entry *find(const struct table *table, struct text key, uint32_t hash)
{
    struct table_entry *entry = NULL;

    do
        entry = hash_table_find(&table->by_key, hash, entry);
    while (entry && !text_equal(key_of(table, entry), key));
    return entry;
}

void table_clear(struct table *table)
{
    for (size_t i = 0; i < table->entries.count; i++)
        free(table->entries.items[i]);
    free(table->entries.items);
    free(table->spare.items);
    hash_table_free(&table->by_key);
    *table = (struct table){.value_size = table->value_size};
}

uint32_t table_add(struct table *table, struct text key, bool *added)
{
    uint32_t hash = hash_of(key);
    struct table_entry *entry = find(table, key, hash);

    if (added)
        *added = !entry;
    if (entry)
        return entry->id;

    entry = must_calloc(1, sizeof *entry + table->value_size + key.length + 1);
    entry->key_length = key.length;
    if (key.length)
        memcpy(entry->value + table->value_size, key.data, key.length);
    if (table->spare.count) {
        entry->id = table->spare.items[--table->spare.count];
        table->entries.items[entry->id] = entry;
    } else {
        entry->id = table->entries.count;
        *ARRAY_PUSH(table->entries) = entry;
    }
    hash_table_insert(&table->by_key, &entry->link, hash);
    table->count++;
    table->bytes += ENTRY_OVERHEAD + table->value_size + key.length;
    return entry->id;
}

uint32_t table_find(const struct table *table, struct text key)
{
    const struct table_entry *entry = find(table, key, hash_of(key));

    return entry ? entry->id : TABLE_NONE;
}

void table_remove(struct table *table, uint32_t id)
{
    struct table_entry *entry = table->entries.items[id];

    hash_table_remove(&table->by_key, &entry->link);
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
