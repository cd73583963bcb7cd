#include "metrics/util/merge.h"

#include "metrics/util/array.h"

static bool is_before(struct merge_entry a, struct merge_entry b)
{
    return a.time != b.time ? a.time < b.time : a.stream < b.stream;
}

void merge_add(struct merge *merge, size_t stream, int64_t time)
{
    struct merge_entry entry = {time, stream};
    size_t at = merge->count++;

    merge->entries = array_reserve(merge->entries, at, &merge->capacity, sizeof entry);
    for (; at > 0 && is_before(entry, merge->entries[(at - 1) / 2]); at = (at - 1) / 2)
        merge->entries[at] = merge->entries[(at - 1) / 2];
    merge->entries[at] = entry;
}

static void replace_earliest(struct merge *merge, struct merge_entry entry)
{
    struct merge_entry *entries = merge->entries;
    size_t at = 0;

    for (size_t child = 1; child < merge->count; at = child, child = 2 * at + 1) {
        if (child + 1 < merge->count && is_before(entries[child + 1], entries[child]))
            child++;
        if (!is_before(entries[child], entry))
            break;
        entries[at] = entries[child];
    }
    entries[at] = entry;
}

void merge_advance(struct merge *merge, int64_t time)
{
    replace_earliest(merge, (struct merge_entry){time, merge->entries[0].stream});
}

void merge_drop(struct merge *merge)
{
    merge->count--;
    replace_earliest(merge, merge->entries[merge->count]);
}

void merge_free(struct merge *merge)
{
    free(merge->entries);
    *merge = (struct merge){0};
}
