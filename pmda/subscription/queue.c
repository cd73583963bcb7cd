#include "pmda/subscription/queue.h"

#include <stdlib.h>

/* The file's header has the place of chunk 0. */
struct queue_chunk {
    uint64_t owner; /* 0 for a free one */
    uint64_t used;
    char records[CHUNK_SIZE - 16];
};

_Static_assert(RECORD_SIZE_MAX <= CHUNK_SIZE - 16, "a record must fit in a chunk");

static const struct state_format format = {"queues", "WEAVEQU", 2, 1};

static struct queue_chunk *chunk_at(const struct queue_pool *pool, uint32_t number)
{
    return (struct queue_chunk *)pool->file.data + number;
}

static const struct history_record *record_at(const struct queue_chunk *chunk, size_t offset)
{
    return (const struct history_record *)(chunk->records + offset);
}

static void put_on_free_list(struct queue_pool *pool, uint32_t number)
{
    pool->next[number] = pool->first_free;
    pool->first_free = number;
    pool->free_count++;
}

static void append_chunk(struct queue_pool *pool, struct queue *queue, uint32_t number)
{
    *(queue->last ? &pool->next[queue->last] : &queue->first) = number;
    pool->next[number] = 0;
    queue->last = number;
    queue->chunk_count++;
}

static void count_chunks(struct queue_pool *pool)
{
    pool->chunk_count = pool->file.size / CHUNK_SIZE - 1;
    pool->next = must_calloc(pool->chunk_count + 1, sizeof *pool->next);
    pool->first_free = 0;
    pool->free_count = 0;
}

/* The chunks from `used` + 1 on are free. Their pages stay untouched until they are needed. */
static void create(struct queue_pool *pool, size_t size, size_t used)
{
    state_file_create(&pool->file, pool->directory, &format, (size / CHUNK_SIZE + 1) * CHUNK_SIZE);
    count_chunks(pool);
    for (size_t number = pool->chunk_count; number > used; number--)
        put_on_free_list(pool, (uint32_t)number);
}

/* Gives the chunk to the queue if its records are valid and follow those already there. */
static bool adopt(struct queue_pool *pool, struct queue *queue, uint32_t number)
{
    const struct queue_chunk *chunk = chunk_at(pool, number);
    uint64_t next_index = queue->next_index;
    size_t records = 0;

    if (chunk->used == 0 || chunk->used > sizeof chunk->records)
        return false;
    for (size_t at = 0; at < chunk->used; at += record_at(chunk, at)->size) {
        const struct history_record *record = record_at(chunk, at);
        if (!record_is_valid(record, chunk->used - at) || record->index < next_index)
            return false;
        next_index = record_next_index(record);
        records += record_count_from(record, 0);
    }
    append_chunk(pool, queue, number);
    queue->record_count += records;
    queue->next_index = next_index;
    return true;
}

static int by_first_index(const void *left, const void *right, void *pool)
{
    uint64_t a = record_at(chunk_at(pool, *(const uint32_t *)left), 0)->index;
    uint64_t b = record_at(chunk_at(pool, *(const uint32_t *)right), 0)->index;

    return ORDER(a, b);
}

static void recover(struct queue_pool *pool, struct queue *const *queues, size_t count)
{
    count_chunks(pool);
    uint32_t *order = must_calloc(pool->chunk_count, sizeof *order);

    for (size_t i = 0; i < pool->chunk_count; i++)
        order[i] = (uint32_t)i + 1;
    qsort_r(order, pool->chunk_count, sizeof *order, by_first_index, pool);
    for (size_t i = 0; i < pool->chunk_count; i++) {
        struct queue_chunk *chunk = chunk_at(pool, order[i]);
        size_t which = 0;
        while (which < count && queues[which]->owner != chunk->owner)
            which++;
        if (which < count && adopt(pool, queues[which], order[i]))
            continue;
        if (chunk->owner)
            chunk->owner = 0;
        put_on_free_list(pool, order[i]);
    }
    free(order);
}

void queue_pool_open(struct queue_pool *pool, const char *directory, struct queue *const *queues,
                     size_t count)
{
    *pool = (struct queue_pool){.directory = directory};
    if (state_file_open(&pool->file, directory, &format, 2 * (size_t)CHUNK_SIZE) == STATE_OPENED) {
        recover(pool, queues, count);
    } else {
        create(pool, CHUNK_SIZE, 0);
        state_file_publish(&pool->file, directory, &format);
    }
}

void queue_pool_close(struct queue_pool *pool)
{
    state_file_close(&pool->file);
    free(pool->next);
}

void queue_pool_resize(struct queue_pool *pool, size_t size, struct queue *const *queues,
                       size_t count)
{
    struct queue_pool old = *pool;
    uint32_t copied = 0;

    if (size / CHUNK_SIZE == pool->chunk_count)
        return;
    create(pool, size, old.chunk_count - old.free_count);
    for (size_t i = 0; i < count; i++) {
        struct queue *queue = queues[i];
        uint32_t number = queue->first;
        queue->first = queue->last = 0;
        for (queue->chunk_count = 0; number; number = old.next[number]) {
            *chunk_at(pool, ++copied) = *chunk_at(&old, number);
            append_chunk(pool, queue, copied);
        }
    }
    state_file_publish(&pool->file, pool->directory, &format);
    queue_pool_close(&old);
}

bool queue_push(struct queue_pool *pool, struct queue *queue, const struct history_record *record,
                size_t spare)
{
    struct queue_chunk *chunk = chunk_at(pool, queue->last);

    if (!queue->last || chunk->used + record->size > sizeof chunk->records) {
        uint32_t number = pool->first_free;
        if (pool->free_count <= spare)
            return false;
        pool->first_free = pool->next[number];
        pool->free_count--;
        append_chunk(pool, queue, number);
        chunk = chunk_at(pool, number);
        chunk->used = 0;
        state_barrier();
        chunk->owner = queue->owner;
    }
    memcpy(chunk->records + chunk->used, record, record->size);
    state_barrier();
    chunk->used += record->size;
    queue->record_count += record_count_from(record, 0);
    queue->next_index = record_next_index(record);
    return true;
}

const struct history_record *queue_peek(const struct queue_pool *pool, const struct queue *queue)
{
    return queue->first ? record_at(chunk_at(pool, queue->first), queue->read_at) : NULL;
}

bool queue_is_at_chunk_end(const struct queue_pool *pool, const struct queue *queue)
{
    const struct queue_chunk *chunk = chunk_at(pool, queue->first);

    return queue->read_at + record_at(chunk, queue->read_at)->size == chunk->used;
}

static void release_first(struct queue_pool *pool, struct queue *queue)
{
    uint32_t number = queue->first;

    queue->first = pool->next[number];
    if (!queue->first)
        queue->last = 0;
    queue->read_at = 0;
    queue->chunk_count--;
    state_barrier();
    chunk_at(pool, number)->owner = 0;
    put_on_free_list(pool, number);
}

void queue_pop(struct queue_pool *pool, struct queue *queue)
{
    queue->record_count -= record_count_from(queue_peek(pool, queue), 0);
    if (queue_is_at_chunk_end(pool, queue))
        release_first(pool, queue);
    else
        queue->read_at += record_at(chunk_at(pool, queue->first), queue->read_at)->size;
}

void queue_clear(struct queue_pool *pool, struct queue *queue)
{
    while (queue->first)
        release_first(pool, queue);
    *queue = (struct queue){.owner = queue->owner};
}
