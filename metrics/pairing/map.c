#include "metrics/pairing/map.h"

#include <stdlib.h>

static size_t home_of(const struct map *map, uint64_t key)
{
    return (key * UINT64_C(0x9e3779b97f4a7c15) >> 32) & (map->capacity - 1);
}

/* The slot that holds `key`, or the free one where it would go. */
static struct map_slot *slot_of(const struct map *map, uint64_t key)
{
    size_t at = home_of(map, key);

    while (map->slots[at].value && map->slots[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->slots[at];
}

void *map_get(const struct map *map, uint64_t key)
{
    return map->count ? slot_of(map, key)->value : NULL;
}

static void rebuild(struct map *map, size_t capacity, bool (*keep)(void *, void *), void *context)
{
    struct map old = *map;

    *map = (struct map){must_calloc(capacity, sizeof *map->slots), capacity, 0};
    for (size_t i = 0; i < old.capacity; i++) {
        if (old.slots[i].value && (!keep || keep(old.slots[i].value, context))) {
            *slot_of(map, old.slots[i].key) = old.slots[i];
            map->count++;
        }
    }
    free(old.slots);
}

/* Moves later slots of the run back, so that no search stops short at the gap. */
static void close_gap(struct map *map, size_t gap)
{
    size_t mask = map->capacity - 1;

    for (size_t at = (gap + 1) & mask; map->slots[at].value; at = (at + 1) & mask) {
        if (((at - home_of(map, map->slots[at].key)) & mask) >= ((at - gap) & mask)) {
            map->slots[gap] = map->slots[at];
            gap = at;
        }
    }
    map->slots[gap].value = NULL;
}

void map_set(struct map *map, uint64_t key, void *value)
{
    if (map->count >= map->capacity / 2)
        rebuild(map, map->capacity ? map->capacity * 2 : 16, NULL, NULL);
    struct map_slot *slot = slot_of(map, key);

    if (value) {
        map->count += !slot->value;
        *slot = (struct map_slot){key, value};
    } else if (slot->value) {
        map->count--;
        close_gap(map, (size_t)(slot - map->slots));
    }
}

void map_sift(struct map *map, bool (*keep)(void *value, void *context), void *context)
{
    if (map->count)
        rebuild(map, map->capacity, keep, context);
}

void map_free(struct map *map, void (*release)(void *value))
{
    for (size_t i = 0; release && i < map->capacity; i++)
        if (map->slots[i].value)
            release(map->slots[i].value);
    free(map->slots);
    *map = (struct map){0};
}
