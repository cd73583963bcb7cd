#include "pmda/table.h"

#include <stdlib.h>

static void link_in(struct table *table, struct table_link *link)
{
    struct table_link **bucket = &table->buckets[link->hash & (table->bucket_count - 1)];

    link->next = *bucket;
    *bucket = link;
}

static void grow(struct table *table)
{
    struct table old = *table;

    table->bucket_count = old.bucket_count ? 2 * old.bucket_count : 16;
    table->buckets = must_calloc(table->bucket_count, sizeof *table->buckets);
    for (size_t i = 0; i < old.bucket_count; i++) {
        for (struct table_link *link = old.buckets[i], *next; link; link = next) {
            next = link->next;
            link_in(table, link);
        }
    }
    free(old.buckets);
}

void table_insert(struct table *table, struct table_link *link, uint64_t hash)
{
    if (table->count++ == table->bucket_count)
        grow(table);
    link->hash = hash;
    link_in(table, link);
}

void table_remove(struct table *table, struct table_link *link)
{
    struct table_link **place = &table->buckets[link->hash & (table->bucket_count - 1)];

    while (*place != link)
        place = &(*place)->next;
    *place = link->next;
    table->count--;
}

void table_free(struct table *table)
{
    free(table->buckets);
    *table = (struct table){0};
}
