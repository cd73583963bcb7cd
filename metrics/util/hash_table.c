#include "metrics/util/hash_table.h"

#include <stdlib.h>

static void link_in(struct hash_table *table, struct hash_link *link)
{
    struct hash_link **bucket = &table->buckets[link->hash & (table->bucket_count - 1)];

    link->next = *bucket;
    *bucket = link;
}

static void grow(struct hash_table *table)
{
    struct hash_table old = *table;

    table->bucket_count = old.bucket_count ? 2 * old.bucket_count : 16;
    table->buckets = must_calloc(table->bucket_count, sizeof *table->buckets);
    for (size_t i = 0; i < old.bucket_count; i++) {
        for (struct hash_link *link = old.buckets[i], *next; link; link = next) {
            next = link->next;
            link_in(table, link);
        }
    }
    free(old.buckets);
}

void hash_table_insert(struct hash_table *table, struct hash_link *link, uint64_t hash)
{
    if (table->count++ == table->bucket_count)
        grow(table);
    link->hash = hash;
    link_in(table, link);
}

void hash_table_remove(struct hash_table *table, struct hash_link *link)
{
    struct hash_link **place = &table->buckets[link->hash & (table->bucket_count - 1)];

    while (*place != link)
        place = &(*place)->next;
    *place = link->next;
    table->count--;
}

void hash_table_free(struct hash_table *table)
{
    free(table->buckets);
    *table = (struct hash_table){0};
}
