/* A map from numbers to pointers that it does not own. All zeros is an empty one. */
#pragma once

#include "metrics/util/base.h"

struct map {
    struct map_slot {
        uint64_t key;
        void *value; /* NULL if the slot is free */
    } * slots;
    size_t capacity, count;
};

/* NULL if there is none. */
void *map_get(const struct map *map, uint64_t key);
/* A `value` of NULL removes the key. */
void map_set(struct map *map, uint64_t key, void *value);

/* Keeps the values for which `keep` returns true. It may free the others. */
void map_sift(struct map *map, bool (*keep)(void *value, void *context), void *context);
/* `release` may be NULL. */
void map_free(struct map *map, void (*release)(void *value));
