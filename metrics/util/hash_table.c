#include "metrics/util/hash_table.h"

#include <stdlib.h>

/* Each chain splits in two, and keeps its order. */
static void grow(struct hash_table *table)
{
    size_t half = table->bucket_count;
    struct hash_link **old = table->buckets;

    table->bucket_count = half ? 2 * half : 16;
    table->buckets = must_calloc(table->bucket_count, sizeof *table->buckets);
    for (size_t i = 0; i < half; i++) {
        struct hash_link **ends[] = {&table->buckets[i], &table->buckets[i + half]};
        for (struct hash_link *link = old[i]; link; link = link->next) {
            bool is_upper = link->hash & half;
            *ends[is_upper] = link;
            ends[is_upper] = &link->next;
        }
        *ends[0] = *ends[1] = NULL;
    }
    free(old);
}

void hash_table_insert(struct hash_table *table, struct hash_link *link, uint64_t hash)
{
    if (table->count++ == table->bucket_count)
        grow(table);
    struct hash_link **bucket = &table->buckets[hash & (table->bucket_count - 1)];

    *link = (struct hash_link){*bucket, hash};
    *bucket = link;
}

void hash_table_sift(struct hash_table *table, bool (*keep)(void *entry, void *context),
                     void *context)
{
    for (size_t i = 0; i < table->bucket_count; i++) {
        for (struct hash_link **place = &table->buckets[i]; *place;) {
            struct hash_link *next = (*place)->next;
            if (keep(*place, context)) {
                place = &(*place)->next;
            } else {
                *place = next;
                table->count--;
            }
        }
    }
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
