/* A hash table of entries that start with a table_link. It owns none of them. */
#pragma once

#include "metrics/base.h"

struct table_link {
    struct table_link *next;
    uint64_t hash;
};

/* All zeros is an empty table. */
struct table {
    struct table_link **buckets;
    size_t bucket_count, count;
};

void table_insert(struct table *table, struct table_link *link, uint64_t hash);
void table_remove(struct table *table, struct table_link *link);
void table_free(struct table *table);

/* The next entry with that hash: the first if `after` is NULL. */
static inline void *table_find(const struct table *table, uint64_t hash, const void *after)
{
    if (table->count == 0)
        return NULL;
    struct table_link *link = after ? ((const struct table_link *)after)->next
                                    : table->buckets[hash & (table->bucket_count - 1)];

    while (link && link->hash != hash)
        link = link->next;
    return link;
}
