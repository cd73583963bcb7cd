#include "pmda/source/process/stacks/ranges.h"

#include <search.h>
#include <stdlib.h>

/* Ranges that overlap are equal. */
static int compare_ranges(const void *left, const void *right)
{
    const struct code_range *a = left, *b = right;

    return (a->start >= b->end) - (a->end <= b->start);
}

static void insert(struct code_ranges *ranges, struct code_range range, struct text name)
{
    if (range.start >= range.end)
        return;
    struct code_range *copy = must_calloc(1, sizeof range + name.length + 1);
    *copy = range;
    copy->name = (char *)(copy + 1);
    copy_short(copy->name, name.data, name.length);
    ranges->bytes += sizeof range + strlen(copy->name);
    if (!tsearch(copy, &ranges->root, compare_ranges))
        free(copy);
}

void code_ranges_add(struct code_ranges *ranges, struct code_range range, struct text name)
{
    struct code_range **found;

    if (ranges->bytes > 32 * MEBIBYTE)
        code_ranges_clear(ranges);
    while (range.start < range.end && (found = tfind(&range, &ranges->root, compare_ranges))) {
        struct code_range *old = *found, below = *old, above = *old;
        tdelete(old, &ranges->root, compare_ranges);
        ranges->bytes -= sizeof range + strlen(old->name);
        below.end = range.start;
        above.start = range.end;
        insert(ranges, below, text_of(old->name));
        insert(ranges, above, text_of(old->name));
        free(old);
    }
    insert(ranges, range, name);
}

struct code_range *code_ranges_find(const struct code_ranges *ranges, uint64_t address)
{
    struct code_range key = {.start = address, .end = address + 1};
    struct code_range **found = key.end ? tfind(&key, &ranges->root, compare_ranges) : NULL;

    return found ? *found : NULL;
}

void code_ranges_clear(struct code_ranges *ranges)
{
    tdestroy(ranges->root, free);
    *ranges = (struct code_ranges){0};
}
