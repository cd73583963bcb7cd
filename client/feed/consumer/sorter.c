#include "client/feed/consumer/sorter.h"

#include "client/base/complain.h"
#include "client/base/files.h"
#include "metrics/util/array.h"
#include "metrics/util/merge.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

struct sort_key {
    int64_t time;
    struct packed_item *item;
};

struct held_chunk {
    struct item_chunk *chunk;
    int64_t arrival, latest;
};

/* Sorted items in the spill file. */
struct spilled_run {
    off_t at, end;
    struct buffer window; /* the part that has been read */
    size_t used;
    struct packed_item *head; /* NULL at the end */
};

struct sorter {
    size_t memory, held_size;
    struct buffer held, keys, scratch;
    size_t next, ready; /* keys[next..ready) are let out */
    int64_t released;

    FILE *spill;
    ARRAY_OF(struct spilled_run) runs;
    bool is_merging, has_given_head; /* that of the earliest run */
    struct merge merge;
};

enum {
    RUN_WINDOW = 64 * 1024
};

struct sorter *sorter_new(size_t memory)
{
    struct sorter *sorter = must_calloc(1, sizeof *sorter);

    sorter->memory = memory;
    sorter->released = TIME_MIN;
    return sorter;
}

/* Frees the chunks that hold nothing later than `time`. */
static void drop_chunks(struct sorter *sorter, int64_t time)
{
    struct held_chunk *held = (struct held_chunk *)sorter->held.data;
    size_t kept = 0;

    for (size_t i = 0; i < sorter->held.length / sizeof *held; i++) {
        if (held[i].latest > time) {
            held[kept++] = held[i];
            continue;
        }
        sorter->held_size -= held[i].chunk->items.capacity + sizeof(struct item_chunk);
        chunk_free(held[i].chunk);
    }
    sorter->held.length = kept * sizeof *held;
}

void sorter_free(struct sorter *sorter)
{
    if (!sorter)
        return;
    drop_chunks(sorter, TIME_MAX);
    buffer_free(&sorter->held);
    buffer_free(&sorter->keys);
    buffer_free(&sorter->scratch);
    for (size_t i = 0; i < sorter->runs.count; i++)
        buffer_free(&sorter->runs.items[i].window);
    free(sorter->runs.items);
    merge_free(&sorter->merge);
    if (sorter->spill)
        fclose(sorter->spill);
    free(sorter);
}

static inline bool key_before(const struct sort_key *a, const struct sort_key *b)
{
    return a->time != b->time ? a->time < b->time : a->item->host < b->item->host;
}

/* A stable merge sort that, unlike qsort(), costs little where the keys are nearly in order. */
static void sort_keys(struct sort_key *keys, size_t count, struct sort_key *scratch)
{
    size_t half = count / 2, from = half;

    if (count < 2)
        return;
    sort_keys(keys, half, scratch);
    sort_keys(keys + half, count - half, scratch);
    while (from > 0 && key_before(&keys[half], &keys[from - 1]))
        from--;
    memcpy(scratch, keys + from, (half - from) * sizeof *keys);
    const struct sort_key *left = scratch, *left_end = scratch + (half - from),
                          *right = keys + half;
    for (struct sort_key *to = keys + from; left < left_end; to++)
        *to = right < keys + count && key_before(right, left) ? *right++ : *left++;
}

static size_t sort_held(struct sorter *sorter)
{
    size_t count = sorter->keys.length / sizeof(struct sort_key);

    sort_keys((struct sort_key *)sorter->keys.data, count,
              (struct sort_key *)buffer_reserve(&sorter->scratch, sorter->keys.length));
    return count;
}

/* If there is no room on disk, the items stay in memory. */
static bool spill(struct sorter *sorter)
{
    size_t count = sort_held(sorter);
    const struct sort_key *keys = (const struct sort_key *)sorter->keys.data;
    struct buffer *staging = &sorter->scratch;

    if (!sorter->spill && !(sorter->spill = file_open_temporary()))
        return false;
    struct spilled_run run = {.at = ftello(sorter->spill)};
    for (size_t i = 0; i < count; i++) {
        buffer_add(staging, keys[i].item, keys[i].item->size);
        if (staging->length >= 4 * RUN_WINDOW || i + 1 == count) {
            fwrite(staging->data, 1, staging->length, sorter->spill);
            staging->length = 0;
        }
    }
    if (fflush(sorter->spill) != 0 || ferror(sorter->spill))
        return false;
    run.end = ftello(sorter->spill);
    *ARRAY_PUSH(sorter->runs) = run;
    sorter->keys.length = 0;
    drop_chunks(sorter, TIME_MAX);
    return true;
}

static void forget_released(struct sorter *sorter)
{
    if (sorter->ready == 0)
        return;
    sorter->keys.length -= sorter->ready * sizeof(struct sort_key);
    memmove(sorter->keys.data, sorter->keys.data + sorter->ready * sizeof(struct sort_key),
            sorter->keys.length);
    sorter->next = sorter->ready = 0;
    drop_chunks(sorter, sorter->released);
}

void sorter_add(struct sorter *sorter, struct item_chunk *chunk, int64_t arrival)
{
    struct held_chunk held = {chunk, arrival, TIME_MIN};
    size_t keys_before;

    forget_released(sorter);
    keys_before = sorter->keys.length;
    for (size_t at = 0; at < chunk->items.length;) {
        struct packed_item *item = (struct packed_item *)(chunk->items.data + at);
        at += item->size;
        if (item_is_sorted(item)) {
            buffer_add(&sorter->keys, &(struct sort_key){item->time, item},
                       sizeof(struct sort_key));
            held.latest = max_i64(held.latest, item->time);
        }
    }
    if (sorter->keys.length == keys_before) {
        chunk_free(chunk);
        return;
    }
    buffer_add(&sorter->held, &held, sizeof held);
    sorter->held_size += chunk->items.capacity + sizeof *chunk;
    if (sorter->held_size > sorter->memory && !spill(sorter)) {
        command_warn("sorting in memory, since no file can be written in TMPDIR: %s",
                     strerror(errno));
        sorter->memory = SIZE_MAX;
    }
}

void sorter_release(struct sorter *sorter, int64_t time, int64_t arrived_before)
{
    forget_released(sorter);
    const struct held_chunk *held = (const struct held_chunk *)sorter->held.data;
    for (size_t i = 0; i < sorter->held.length / sizeof *held; i++)
        if (held[i].arrival < arrived_before)
            time = max_i64(time, held[i].latest);

    size_t count = sort_held(sorter);
    const struct sort_key *keys = (const struct sort_key *)sorter->keys.data;
    while (sorter->ready < count && keys[sorter->ready].time <= time)
        sorter->ready++;
    sorter->released = time;
}

static bool run_holds(struct sorter *sorter, struct spilled_run *run, size_t size)
{
    struct buffer *window = &run->window;

    if (window->length - run->used >= size)
        return true;
    window->length -= run->used;
    if (window->length > 0)
        memmove(window->data, window->data + run->used, window->length);
    run->used = 0;
    size_t wanted = min_size(size + RUN_WINDOW, run->end - run->at);
    ssize_t got = pread(fileno(sorter->spill), buffer_reserve(window, wanted), wanted, run->at);
    if (got != (ssize_t)wanted) {
        perror("pmweave: cannot read back a temporary file");
        exit(EXIT_FAILURE);
    }
    run->at += got;
    window->length += got;
    return window->length >= size;
}

/* The last run is what stayed in memory, and has no place in the file. */
static void advance(struct sorter *sorter, struct spilled_run *run)
{
    const struct sort_key *keys = (const struct sort_key *)sorter->keys.data;

    if (run == &ARRAY_LAST(sorter->runs)) {
        run->head = sorter->next < sorter->ready ? keys[sorter->next++].item : NULL;
        return;
    }
    run->used += run->head ? run->head->size : 0;
    run->head = NULL;
    if (run_holds(sorter, run, sizeof *run->head) &&
        run_holds(sorter, run, ((struct packed_item *)(run->window.data + run->used))->size))
        run->head = (struct packed_item *)(run->window.data + run->used);
}

/* The merge breaks ties by its number for a run, so that has the host in its upper half. */
static void add_to_merge(struct sorter *sorter, uint32_t run)
{
    const struct packed_item *head = sorter->runs.items[run].head;

    if (head)
        merge_add(&sorter->merge, (size_t)head->host << 32 | run, head->time);
}

void sorter_release_all(struct sorter *sorter)
{
    if (sorter->is_merging)
        return;
    sorter_release(sorter, TIME_MAX, 0);
    if (sorter->runs.count == 0)
        return;
    *ARRAY_PUSH(sorter->runs) = (struct spilled_run){0};
    for (size_t i = 0; i < sorter->runs.count; i++) {
        advance(sorter, &sorter->runs.items[i]);
        add_to_merge(sorter, i);
    }
    sorter->is_merging = true;
}

static struct packed_item *merge_next(struct sorter *sorter)
{
    struct merge *merge = &sorter->merge;

    if (sorter->has_given_head) {
        size_t number = merge->entries[0].stream;
        struct spilled_run *run = &sorter->runs.items[(uint32_t)number];
        advance(sorter, run);
        if (run->head && run->head->host == number >> 32) {
            merge_advance(merge, run->head->time);
        } else {
            merge_drop(merge);
            add_to_merge(sorter, (uint32_t)number);
        }
    }
    sorter->has_given_head = merge->count > 0;
    return merge->count ? sorter->runs.items[(uint32_t)merge->entries[0].stream].head : NULL;
}

struct packed_item *sorter_next(struct sorter *sorter)
{
    if (sorter->is_merging)
        return merge_next(sorter);
    return sorter->next < sorter->ready
               ? ((struct sort_key *)sorter->keys.data)[sorter->next++].item
               : NULL;
}
