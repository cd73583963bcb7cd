/* A hash table of entries that start with a hash_link. It owns none of them. */
#pragma once

#include "metrics/util/base.h"

struct hash_link {
    struct hash_link *next;
    uint64_t hash;
};

/* All zeros is an empty table. */
struct hash_table {
    struct hash_link **buckets;
    size_t bucket_count, count;
};

void hash_table_insert(struct hash_table *table, struct hash_link *link, uint64_t hash);
void hash_table_remove(struct hash_table *table, struct hash_link *link);
/* Removes the entries for which `keep` returns false. It may free those, and may look up others. */
void hash_table_sift(struct hash_table *table, bool (*keep)(void *entry, void *context),
                     void *context);
void hash_table_free(struct hash_table *table);

/* The next entry with that hash, newest first. Start with NULL for `after`. */
static inline void *hash_table_find(const struct hash_table *table, uint64_t hash,
                                    const void *after)
{
    if (table->count == 0)
        return NULL;
    struct hash_link *link = after ? ((const struct hash_link *)after)->next
                                   : table->buckets[hash & (table->bucket_count - 1)];

    while (link && link->hash != hash)
        link = link->next;
    return link;
}
