/* Arrays that grow: any structure with `items`, `count` and `capacity`. All zeros is empty. */
#pragma once

#include "metrics/util/base.h"

#include <stdlib.h>
#include <string.h>

#define ARRAY_OF(type) \
    struct { \
        type *items; \
        size_t count, capacity; \
    }

/* Adds an element, which is not initialised, and gives its address. */
#define ARRAY_PUSH(array) \
    ((array).items = \
         array_reserve((array).items, (array).count, &(array).capacity, sizeof *(array).items), \
     &(array).items[(array).count++])

#define ARRAY_LAST(array) ((array).items[(array).count - 1])
#define ARRAY_BYTES(array) ((array).capacity * sizeof *(array).items)

#define ARRAY_DROP_FIRST(array, n) \
    ((array).count = array_drop((array).items, (array).count, (n), sizeof *(array).items))

#define ARRAY_SORT(array, compare) \
    array_sort((array).items, (array).count, sizeof *(array).items, compare)

/* Unlike qsort(), these take linear time for what is in order already, as much of ours is. */
void array_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));
void array_sort_with(void *items, size_t count, size_t size,
                     int (*compare)(const void *, const void *, void *), void *context);

static inline void *array_reserve(void *items, size_t count, size_t *capacity, size_t size)
{
    if (items && count < *capacity)
        return items;
    *capacity = count + count / 2 + 2;
    return must_realloc(items, *capacity, size);
}

static inline size_t array_drop(void *items, size_t count, size_t dropped, size_t size)
{
    if (dropped)
        memmove(items, (char *)items + dropped * size, (count - dropped) * size);
    return count - dropped;
}
