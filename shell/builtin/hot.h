/*
 * After a fork, the first write to each page costs a fault in both processes, and these faults are
 * most of what tracing adds to running a program. So all that is written for each command shares
 * one page, and stays off the heap.
 */
#pragma once

#include <stdlib.h>
#include <string.h>

#define HOT __attribute__((section("hot")))
/* For one large object of which only the start is much used. */
#define HOT_START __attribute__((section("hot_start")))

/* What follows `start` in `text`, or NULL. A child that only runs a program calls none of libc's
 * string functions, which would cost it a fault for their code. */
static inline const char *text_past(const char *text, const char *start)
{
    while (*start && *text == *start)
        text++, start++;
    return *start ? NULL : text;
}

/* Doubles an array that begins as the static `first`. NULL for lack of memory. */
static inline void *grow_array(void *array, const void *first, size_t *capacity, size_t item_size)
{
    void *grown = calloc(*capacity * 2, item_size); /* NOLINT(*UnixAPI): it is never 0 */

    if (!grown)
        return NULL;
    memcpy(grown, array, *capacity * item_size);
    if (array != first)
        free(array);
    *capacity *= 2;
    return grown;
}
