#include "pmda/libweave/api/table.h"

#include "pmda/ring/system.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

enum {
    REUSE_TRIES = 8
};

static struct {
    uint32_t token; /* of the process that tried for a table, which may be an ancestor */
    struct pool *pool;
    struct ring_table *table;
    void *lock; /* a mapping that holds the table's lock; exec drops it and fork leaves it out */
} own;

void table_close(void)
{
    if (own.token == process.token && own.table)
        munmap(own.lock, 1);
    own.token = 0;
    own.table = NULL;
}

/* Counts that the agent has yet to take make a table the agent's to free. */
static bool try_table(struct ring_header *header, int fd, uint32_t index)
{
    if (SHARED_LOAD(header->tables[index].counting) ||
        !system_lock_byte(fd, F_WRLCK, RING_LOCK_TABLES + index))
        return false;
    if (!SHARED_LOAD(header->tables[index].counting))
        return true;
    system_lock_byte(fd, F_UNLCK, RING_LOCK_TABLES + index);
    return false;
}

/* Each try is a system call, so a few old tables are tried, then a new one, and only then all. */
static struct ring_table *lock_table(struct ring_header *header, int fd)
{
    uint32_t used = SHARED_LOAD(header->tables_used), first = process.token;
    used = used < RING_TABLES ? used : RING_TABLES;
    for (uint32_t i = 0; i < used && (i < REUSE_TRIES || used == RING_TABLES); i++)
        if (try_table(header, fd, (first + i) % used))
            return &header->tables[(first + i) % used];
    while ((used = SHARED_LOAD(header->tables_used)) < RING_TABLES)
        if (SHARED_SWAP_IF(header->tables_used, used, used + 1) && try_table(header, fd, used))
            return &header->tables[used];
    return NULL;
}

static struct ring_chunk *chunk_of(size_t part)
{
    return pool_chunk(own.pool, (uint32_t)SHARED_LOAD(own.table->chunks[part]) - 1);
}

static void open_table(void)
{
    own.token = process.token;
    own.pool = process.pool;
    int fd = pool_reopen(own.pool);
    if (fd < 0)
        return;
    struct ring_table *table = lock_table(own.pool->header, fd);
    own.lock = table ? mmap(NULL, 1, PROT_NONE, MAP_SHARED, fd, 0) : MAP_FAILED;
    system_close(fd);
    if (own.lock == MAP_FAILED)
        return;
    madvise(own.lock, 1, MADV_DONTFORK);

    own.table = table;
    SHARED_STORE(table->token, 0);
    for (size_t part = 0; part < RING_TABLE_CHUNKS; part++) {
        struct ring_chunk *chunk = chunk_of(part);
        if (chunk)
            SHARED_STORE(chunk->written, 0);
    }
    table->pid = process.pid;
    memset(table->program, 0, sizeof table->program);
    memcpy(table->program, program_invocation_short_name,
           strnlen(program_invocation_short_name, sizeof table->program));
    SHARED_STORE(table->token, process.token);
}

static struct ring_marker *find_in(struct ring_chunk *chunk, const char *name, size_t length)
{
    size_t written = SHARED_LOAD(chunk->written), size = ring_marker_size(length);
    for (size_t at = 0; at + size <= written && at + size <= sizeof chunk->data;) {
        struct ring_marker *marker = (struct ring_marker *)(chunk->data + at);
        if (marker->name_length == length && memcmp(marker->name, name, length) == 0)
            return marker;
        at += ring_marker_size(marker->name_length);
    }
    return NULL;
}

static struct ring_chunk *add_chunk(size_t part)
{
    uint64_t sequence;
    uint32_t holder = RING_SLOTS + (own.table - own.pool->header->tables);
    uint32_t index = pool_claim(own.pool, holder, CLAIM_ORDINARY, &sequence);
    SHARED_STORE(own.table->chunks[part], index + 1);
    return chunk_of(part);
}

static struct ring_marker *add_to(struct ring_chunk *chunk, const char *name, size_t length,
                                  const char *rules)
{
    size_t at = ring_align(SHARED_LOAD(chunk->written));
    if (at > sizeof chunk->data - ring_marker_size(length))
        return NULL;
    struct ring_marker *marker = (struct ring_marker *)(chunk->data + at);
    marker->hits = marker->reported = 0;
    marker->mode = rules_mode(rules, name, length, process.pid);
    marker->name_length = length;
    memcpy(marker->name, name, length);
    if (marker->mode == MARKER_COUNT)
        SHARED_STORE(own.table->counting, 1);
    SHARED_STORE(chunk->written, at + ring_marker_size(length));
    SHARED_ADD(own.table->changes, 1);
    return marker;
}

struct ring_marker *marker_table_find(const char *name, const char *rules)
{
    if (own.token != process.token && process.pool)
        open_table();
    size_t length = strnlen(name, RING_NAME_MAX);
    struct ring_marker *marker = NULL;
    struct ring_chunk *chunk;
    for (size_t part = 0; own.table && !marker && part < RING_TABLE_CHUNKS; part++)
        if ((chunk = chunk_of(part)))
            marker = find_in(chunk, name, length);
    for (size_t part = 0; own.table && !marker && part < RING_TABLE_CHUNKS; part++)
        if ((chunk = chunk_of(part)) || (chunk = add_chunk(part)))
            marker = add_to(chunk, name, length, rules);
    return marker;
}
