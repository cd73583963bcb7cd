/*
 * Queues of records, made of chunks from one mapped pool, so that they share their memory and
 * outlive the agent. Call all of this with the agent's lock held.
 */
#pragma once

#include "pmda/history/record.h"
#include "pmda/history/state_file.h"

enum {
    CHUNK_SIZE = 64 << 10
};

struct queue_pool {
    size_t chunk_count, free_count;

    /* Private. Chunks are numbered from 1. */
    struct state_file file;
    const char *directory;
    uint32_t *next;
    uint32_t first_free;
};

/* Empty when all but `owner` is zero. */
struct queue {
    uint64_t owner; /* marks its chunks in the file; not 0 */
    size_t chunk_count;
    size_t record_count; /* with each event of a bundle as one */
    uint64_t next_index; /* after the last record pushed */

    /* Private. */
    uint32_t first, last;
    size_t read_at;
};

/* Opens the pool at the size that it has, or makes one of a single chunk, and gives each of
 * `queues` the records that its owner had. */
void queue_pool_open(struct queue_pool *pool, const char *directory, struct queue *const *queues,
                     size_t count);
void queue_pool_close(struct queue_pool *pool);

/* `queues` are all that there are, and must fit. */
void queue_pool_resize(struct queue_pool *pool, size_t size, struct queue *const *queues,
                       size_t count);

/* False if that needs a chunk, and no more than `spare` are free. */
bool queue_push(struct queue_pool *pool, struct queue *queue, const struct history_record *record,
                size_t spare);

/* The oldest record, or NULL. */
const struct history_record *queue_peek(const struct queue_pool *pool, const struct queue *queue);

/* Whether the oldest record is the last of its chunk. */
bool queue_is_at_chunk_end(const struct queue_pool *pool, const struct queue *queue);

/* A chunk that is only partly read comes back whole after a restart. */
void queue_pop(struct queue_pool *pool, struct queue *queue);
void queue_clear(struct queue_pool *pool, struct queue *queue);
