#include "client/feed/sorter.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

struct key {
    int64_t time;
    struct packed_item *item;
};

struct held {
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
    struct spilled_run *runs;
    size_t run_count;
    bool is_merging;
    struct spilled_run *current;         /* whose head was given last */
    const struct packed_item *runner_up; /* the first among the other runs' heads */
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
    struct held *held = (struct held *)sorter->held.data;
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
    for (size_t i = 0; i < sorter->run_count; i++)
        buffer_free(&sorter->runs[i].window);
    free(sorter->runs);
    if (sorter->spill)
        fclose(sorter->spill);
    free(sorter);
}

static inline bool comes_before(const struct packed_item *a, const struct packed_item *b)
{
    return a->time != b->time ? a->time < b->time : a->host < b->host;
}

static inline bool key_before(const struct key *a, const struct key *b)
{
    return a->time != b->time ? a->time < b->time : comes_before(a->item, b->item);
}

/* A stable merge sort that, unlike qsort(), costs little where the keys are nearly in order. */
static void sort_keys(struct key *keys, size_t count, struct key *scratch)
{
    size_t half = count / 2, from = half;

    if (count < 2)
        return;
    sort_keys(keys, half, scratch);
    sort_keys(keys + half, count - half, scratch);
    while (from > 0 && key_before(&keys[half], &keys[from - 1]))
        from--;
    memcpy(scratch, keys + from, (half - from) * sizeof *keys);
    const struct key *left = scratch, *left_end = scratch + (half - from), *right = keys + half;
    for (struct key *to = keys + from; left < left_end; to++)
        *to = right < keys + count && key_before(right, left) ? *right++ : *left++;
}

static size_t sort_held(struct sorter *sorter)
{
    size_t count = sorter->keys.length / sizeof(struct key);

    sort_keys((struct key *)sorter->keys.data, count,
              (struct key *)buffer_reserve(&sorter->scratch, sorter->keys.length));
    return count;
}

static FILE *open_spill(void)
{
    const char *directory = getenv("TMPDIR");
    int file =
        open(directory && *directory ? directory : "/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

    return file >= 0 ? fdopen(file, "w") : tmpfile();
}

/* If there is no room on disk, the items stay in memory. */
static bool spill(struct sorter *sorter)
{
    size_t count = sort_held(sorter);
    const struct key *keys = (const struct key *)sorter->keys.data;
    struct buffer *staging = &sorter->scratch;

    if (!sorter->spill && !(sorter->spill = open_spill()))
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
    sorter->runs = must_realloc(sorter->runs, sorter->run_count + 1, sizeof run);
    sorter->runs[sorter->run_count++] = run;
    sorter->keys.length = 0;
    drop_chunks(sorter, TIME_MAX);
    return true;
}

static void forget_released(struct sorter *sorter)
{
    if (sorter->ready == 0)
        return;
    sorter->keys.length -= sorter->ready * sizeof(struct key);
    memmove(sorter->keys.data, sorter->keys.data + sorter->ready * sizeof(struct key),
            sorter->keys.length);
    sorter->next = sorter->ready = 0;
    drop_chunks(sorter, sorter->released);
}

void sorter_add(struct sorter *sorter, struct item_chunk *chunk, int64_t arrival)
{
    struct held held = {chunk, arrival, TIME_MIN};
    size_t keys_before;

    forget_released(sorter);
    keys_before = sorter->keys.length;
    for (size_t at = 0; at < chunk->items.length;) {
        struct packed_item *item = (struct packed_item *)(chunk->items.data + at);
        at += item->size;
        if (item_is_sorted(item)) {
            buffer_add(&sorter->keys, &(struct key){item->time, item}, sizeof(struct key));
            held.latest = max_i64(held.latest, item->time);
        }
    }
    if (sorter->keys.length == keys_before) {
        chunk_free(chunk);
        return;
    }
    buffer_add(&sorter->held, &held, sizeof held);
    sorter->held_size += chunk->items.capacity + sizeof *chunk;
    if (sorter->held_size > sorter->memory && !spill(sorter))
        sorter->memory = SIZE_MAX;
}

void sorter_release(struct sorter *sorter, int64_t time, int64_t arrived_before)
{
    forget_released(sorter);
    const struct held *held = (const struct held *)sorter->held.data;
    for (size_t i = 0; i < sorter->held.length / sizeof *held; i++)
        if (held[i].arrival < arrived_before)
            time = max_i64(time, held[i].latest);

    size_t count = sort_held(sorter);
    const struct key *keys = (const struct key *)sorter->keys.data;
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
    const struct key *keys = (const struct key *)sorter->keys.data;

    if (run == &sorter->runs[sorter->run_count - 1]) {
        run->head = sorter->next < sorter->ready ? keys[sorter->next++].item : NULL;
        return;
    }
    run->used += run->head ? run->head->size : 0;
    run->head = NULL;
    if (run_holds(sorter, run, sizeof *run->head) &&
        run_holds(sorter, run, ((struct packed_item *)(run->window.data + run->used))->size))
        run->head = (struct packed_item *)(run->window.data + run->used);
}

void sorter_release_all(struct sorter *sorter)
{
    if (sorter->is_merging)
        return;
    sorter_release(sorter, TIME_MAX, 0);
    if (sorter->run_count == 0)
        return;
    sorter->runs = must_realloc(sorter->runs, sorter->run_count + 1, sizeof *sorter->runs);
    sorter->runs[sorter->run_count++] = (struct spilled_run){0};
    for (size_t i = 0; i < sorter->run_count; i++)
        advance(sorter, &sorter->runs[i]);
    sorter->is_merging = true;
}

/* Runs seldom overlap, so the same one usually goes on. */
static struct packed_item *merge_next(struct sorter *sorter)
{
    struct spilled_run *best = sorter->current;

    if (best) {
        advance(sorter, best);
        if (best->head && (!sorter->runner_up || comes_before(best->head, sorter->runner_up)))
            return best->head;
    }
    best = NULL;
    sorter->runner_up = NULL;
    for (struct spilled_run *run = sorter->runs; run < sorter->runs + sorter->run_count; run++) {
        if (run->head && (!best || comes_before(run->head, best->head))) {
            sorter->runner_up = best ? best->head : NULL;
            best = run;
        } else if (run->head &&
                   (!sorter->runner_up || comes_before(run->head, sorter->runner_up))) {
            sorter->runner_up = run->head;
        }
    }
    sorter->current = best;
    return best ? best->head : NULL;
}

struct packed_item *sorter_next(struct sorter *sorter)
{
    if (sorter->is_merging)
        return merge_next(sorter);
    return sorter->next < sorter->ready ? ((struct key *)sorter->keys.data)[sorter->next++].item
                                        : NULL;
}
