/*
 * A producer's mapping of its user's ring: the pool that slots and chunks are taken from.
 * Any thread or signal handler may call these; errno is not kept. A pool is never freed.
 */
#pragma once

#include "pmda/libweave/directory.h"

#define NO_CHUNK UINT32_MAX

struct pool {
    struct ring_header *header;
    struct pool *earlier; /* for its owner's list */
    uint32_t capacity;
    uid_t uid;
    ino_t inode;
    bool hides_chunks;  /* those that are not `backed` are PROT_NONE */
    int64_t grow_again; /* after a failure: not before this time */
    char path[DIRECTORY_PATH_MAX];
    uint8_t backed[RING_CHUNKS_MAX / 8 + 1]; /* chunks that are known to give no SIGBUS */
};

/* How much of the pool a claim may use up. */
enum claim_rank {
    CLAIM_FLOOD, /* by a writer that is far ahead of the agent */
    CLAIM_ORDINARY,
    CLAIM_END
};

/* Makes the ring if it is missing. NULL on failure. */
struct pool *pool_open(const struct directory *directory, uint32_t capacity, uint64_t random);

/* Puts private memory in the ring's place, so that this process can no longer read the ring.
 * No thread may have a slot there: the kernel's list of its robust mutexes runs through that. */
bool pool_forget(struct pool *pool);

/* Looks up `uid` again, since a new user namespace gives the same user another number. */
void pool_renumber_owner(struct pool *pool);

/* Opens the ring's file again; -1 if that is refused or the file has been replaced. */
int pool_reopen(const struct pool *pool);
bool pool_is_unlinked(const struct pool *pool);

static inline bool pool_is_retired(const struct pool *pool)
{
    return SHARED_LOAD(pool->header->is_retired) != 0;
}

/* The slot is the calling thread's until it ends. NULL if none is free. */
struct ring_slot *pool_take_slot(struct pool *pool, uint32_t token);
void pool_release_slot(struct ring_slot *slot);
bool pool_has_slot_of(const struct pool *pool, uint32_t token);

/* Returns an empty chunk's index, or NO_CHUNK. */
uint32_t pool_claim(struct pool *pool, uint32_t holder, enum claim_rank rank, uint64_t *sequence);

/* NULL unless the file really holds that chunk. */
struct ring_chunk *pool_chunk(struct pool *pool, uint32_t index);

bool pool_chunk_is_for_ends(const struct pool *pool, uint32_t index);
