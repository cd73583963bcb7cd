#include "metrics/util/array.h"

/* qsort() copies what it sorts, into memory that is not ours to place. So it gets only pieces. */
#define PIECE_BYTES MEBIBYTE

struct ordering {
    size_t size;
    int (*compare)(const void *, const void *, void *);
    void *context;
};

static bool is_in_order(const struct ordering *order, const char *first, const char *second)
{
    return order->compare(first, second, order->context) <= 0;
}

/* Moves only the part of the first run that the second reaches into. */
static void merge_runs(const struct ordering *order, char *first, char *second, const char *end)
{
    size_t size = order->size;
    char *out = second;

    while (out > first && !is_in_order(order, out - size, second))
        out -= size;
    if (out == second)
        return;

    size_t length = (size_t)(second - out);
    char *copy = memcpy(must_realloc(NULL, length, 1), out, length), *left = copy;
    for (; left < copy + length; out += size) {
        char **next = second == end || is_in_order(order, left, second) ? &left : &second;
        memcpy(out, *next, size);
        *next += size;
    }
    free(copy);
}

/* NOLINTNEXTLINE(misc-no-recursion): it halves */
static void sort(const struct ordering *order, char *items, size_t count)
{
    size_t size = order->size, in_order = 1;

    if (count > 1 && count * size > PIECE_BYTES) {
        sort(order, items, count / 2);
        sort(order, items + count / 2 * size, count - count / 2);
        merge_runs(order, items, items + count / 2 * size, items + count * size);
        return;
    }
    while (in_order < count &&
           is_in_order(order, items + (in_order - 1) * size, items + in_order * size))
        in_order++;
    if (in_order < count)
        qsort_r(items, count, size, order->compare, order->context);
}

void array_sort_with(void *items, size_t count, size_t size,
                     int (*compare)(const void *, const void *, void *), void *context)
{
    sort(&(struct ordering){size, compare, context}, items, count);
}

static int compare_plainly(const void *left, const void *right, void *compare)
{
    return (*(int (**)(const void *, const void *))compare)(left, right);
}

void array_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
    array_sort_with(items, count, size, compare_plainly, (void *)&compare);
}
