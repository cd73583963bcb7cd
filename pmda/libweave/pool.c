#include "pmda/libweave/pool.h"

#include "pmda/libweave/aside.h"
#include "pmda/ring/system.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

enum {
    GROWTH = 64, /* chunks */
    GROW_PAUSE = 100000000,
    OPEN_TRIES = 100
};

/* For filesystems without fallocate. Appending cannot spoil what another process has written. */
static bool append_zeros(int fd, off_t size)
{
    static char zeros[4096];
    struct stat status;
    if (fcntl(fd, F_SETFL, O_APPEND) != 0)
        return false;
    while (fstat(fd, &status) == 0 && status.st_size < size)
        if (syscall(SYS_write, fd, zeros, sizeof zeros) <= 0)
            return false;
    return true;
}

/* Takes the space now, so that a full filesystem is an error here and no SIGBUS later. */
static bool allocate(int fd, off_t from, off_t size)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < (rlim_t)size)
        return false; /* it would raise SIGXFSZ */
    long result;
    do
        result = syscall(SYS_fallocate, fd, 0, from, size - from);
    while (result != 0 && errno == EINTR);
    return result == 0 || (errno == EOPNOTSUPP && append_zeros(fd, size));
}

/* The lock lasts as long as the mapping, and keeps the agent from removing the file. */
static int open_and_hold(const char *path, struct stat *status)
{
    for (int tries = 0; tries < OPEN_TRIES; tries++) {
        int fd = directory_open_file(path, status);
        if (fd < 0)
            return -1;
        if (system_lock_byte(fd, F_RDLCK, RING_LOCK_MAPPED) && fstat(fd, status) == 0 &&
            status->st_nlink == 1)
            return fd;
        system_close(fd);
        sched_yield();
    }
    return -1;
}

/* Every process that finds the header blank fills it in, so none has to wait for another.
 * Returns the capacity that stands, or 0. */
static uint32_t settle_header(int fd, uint32_t capacity, uint64_t random)
{
    struct ring_header *header =
        mmap(NULL, RING_CHUNK_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (header == MAP_FAILED)
        return 0;
    if (SHARED_LOAD(header->magic) == 0) {
        SHARED_SWAP_IF(header->id, 0, random | 1);
        SHARED_SWAP_IF(header->capacity, 0, capacity);
        SHARED_SWAP_IF(header->allocated, 0, RING_CHUNKS_MIN);
        SHARED_SWAP_IF(header->magic, 0, RING_MAGIC);
    }
    capacity = SHARED_LOAD(header->magic) == RING_MAGIC ? SHARED_LOAD(header->capacity) : 0;
    munmap(header, RING_CHUNK_SIZE);
    return capacity >= RING_CHUNKS_MIN && capacity <= RING_CHUNKS_MAX ? capacity : 0;
}

static bool map_ring(struct pool *pool, const struct directory *directory, uint32_t capacity,
                     uint64_t random)
{
    const off_t least = (off_t)ring_file_size(RING_CHUNKS_MIN);
    struct stat status;
    int fd = open_and_hold(pool->path, &status);
    if (fd < 0)
        return false;
    if (status.st_size < least)
        directory_share_file(directory, fd);
    pool->header = MAP_FAILED;
    pool->uid = status.st_uid;
    pool->inode = status.st_ino;
    if (status.st_size >= least || allocate(fd, 0, least))
        pool->capacity = settle_header(fd, capacity, random);
    if (pool->capacity)
        pool->header =
            mmap(NULL, ring_file_size(pool->capacity), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    system_close(fd);
    return pool->header != MAP_FAILED;
}

/* At exit, memcheck reads all readable memory, and beyond the file's end it takes a SIGBUS for each
 * word: minutes in all. Under it, a chunk is unreadable until its first use. */
static void hide_from_memcheck(struct pool *pool)
{
    const char *preloaded = secure_getenv("LD_PRELOAD");
    const size_t least = ring_file_size(RING_CHUNKS_MIN);
    pool->hides_chunks = preloaded && strstr(preloaded, "/vgpreload_memcheck") &&
                         mprotect((char *)pool->header + least,
                                  ring_file_size(pool->capacity) - least, PROT_NONE) == 0;
}

struct pool *pool_open(const struct directory *directory, uint32_t capacity, uint64_t random)
{
    struct pool *pool =
        mmap(NULL, sizeof *pool, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pool == MAP_FAILED)
        return NULL;
    directory_name_file(directory, "ring", pool->path);
    if (!map_ring(pool, directory, capacity, random)) {
        munmap(pool, sizeof *pool);
        return NULL;
    }
    madvise(pool->header, ring_file_size(pool->capacity), MADV_DONTDUMP);
    /* Reading ahead through a file of zeros would cost the program milliseconds. */
    madvise(pool->header, ring_file_size(pool->capacity), MADV_RANDOM);
    hide_from_memcheck(pool);
    return pool;
}

bool pool_forget(struct pool *pool)
{
    return mmap(pool->header, ring_file_size(pool->capacity), PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) != MAP_FAILED;
}

void pool_renumber_owner(struct pool *pool)
{
    struct stat status;
    if (lstat(pool->path, &status) == 0 && status.st_ino == pool->inode)
        SHARED_STORE(pool->uid, status.st_uid);
}

int pool_reopen(const struct pool *pool)
{
    struct stat status;
    int fd = system_open(pool->path, O_RDWR | O_NOFOLLOW, 0);
    if (fd < 0 || (fstat(fd, &status) == 0 && status.st_ino == pool->inode))
        return fd;
    system_close(fd);
    return -1;
}

bool pool_is_unlinked(const struct pool *pool)
{
    struct stat status;
    return lstat(pool->path, &status) == 0 ? status.st_ino != pool->inode : errno == ENOENT;
}

static bool try_slot(struct ring_slot *slot)
{
    int result = pthread_mutex_trylock(&slot->owner);
    return result == 0 || (result == EOWNERDEAD && pthread_mutex_consistent(&slot->owner) == 0);
}

static void make_slot(struct ring_slot *slot)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    /* Emulators lack robust mutexes. There the slot stays taken while the ring lasts. */
    if (pthread_mutex_init(&slot->owner, &attributes) != 0)
        pthread_mutex_init(&slot->owner, NULL);
    pthread_mutexattr_destroy(&attributes);
}

static struct ring_slot *find_slot(struct ring_header *header)
{
    for (uint32_t i = 0; i < RING_SLOTS; i++) {
        struct ring_slot *slot = &header->slots[i];
        if (i == SHARED_LOAD(header->slots_used) && SHARED_SWAP_IF(header->slots_used, i, i + 1)) {
            make_slot(slot);
            SHARED_STORE(slot->ready, 1);
        }
        if (SHARED_LOAD(slot->ready) && !ring_slot_is_held(slot) && try_slot(slot))
            return slot;
    }
    return NULL;
}

struct ring_slot *pool_take_slot(struct pool *pool, uint32_t token)
{
    struct ring_slot *slot = find_slot(pool->header);
    if (!slot)
        return NULL;
    SHARED_STORE(slot->token, token);
    uint64_t old;
    do
        old = SHARED_LOAD(slot->current);
    while (!SHARED_SWAP_IF(
        slot->current, old,
        ring_place(ring_sequence_of(old), ring_tenancy_of(old) + 1, ring_chunk_of(old) + 1)));
    return slot;
}

void pool_release_slot(struct ring_slot *slot)
{
    pthread_mutex_unlock(&slot->owner);
}

bool pool_has_slot_of(const struct pool *pool, uint32_t token)
{
    for (uint32_t i = 0; i < SHARED_LOAD(pool->header->slots_used) && i < RING_SLOTS; i++) {
        const struct ring_slot *slot = &pool->header->slots[i];
        if (SHARED_LOAD(slot->token) == token && ring_slot_is_held(slot))
            return true;
    }
    return false;
}

static uint32_t allocated_chunks(const struct pool *pool)
{
    uint32_t allocated = SHARED_LOAD(pool->header->allocated);
    return allocated < pool->capacity ? allocated : pool->capacity;
}

/* The last sixteenth is kept for the ends of spans, and the one before it from floods. */
static uint32_t chunks_open_to(enum claim_rank rank, uint32_t allocated)
{
    return allocated - allocated / 16 * (CLAIM_END - rank);
}

bool pool_chunk_is_for_ends(const struct pool *pool, uint32_t index)
{
    return index >= chunks_open_to(CLAIM_ORDINARY, allocated_chunks(pool));
}

struct ring_chunk *pool_chunk(struct pool *pool, uint32_t index)
{
    if (index >= allocated_chunks(pool))
        return NULL;
    struct ring_chunk *chunk = ring_chunk_at(pool->header, index);
    uint8_t bit = 1 << index % 8;
    if (index < RING_CHUNKS_MIN || (SHARED_LOAD(pool->backed[index / 8]) & bit))
        return chunk;
    size_t lead = (uintptr_t)chunk % getpagesize(); /* a page may be larger than a chunk */
    if (pool->hides_chunks &&
        mprotect((char *)chunk - lead, lead + sizeof *chunk, PROT_READ | PROT_WRITE) != 0)
        return NULL;
    /* One call for all its page faults, which fails where they would raise SIGBUS. */
    if (madvise((char *)chunk - lead, lead + sizeof *chunk, MADV_POPULATE_WRITE) != 0 &&
        errno == EFAULT)
        return NULL;
    __atomic_fetch_or(&pool->backed[index / 8], bit, __ATOMIC_RELAXED);
    return chunk;
}

/* True if the ring now has more than `allocated` chunks. */
static bool grow(struct pool *pool, uint32_t allocated)
{
    if (allocated == pool->capacity ||
        system_clock(CLOCK_MONOTONIC) < SHARED_LOAD(pool->grow_again))
        return false;
    uint32_t wanted = allocated + GROWTH < pool->capacity ? allocated + GROWTH : pool->capacity;
    /* On tmpfs, a signal can undo fallocate(), and a fast timer would never let it finish. */
    struct aside aside;
    aside_begin(&aside);
    int fd = pool_reopen(pool);
    if (fd >= 0) {
        if (allocate(fd, (off_t)ring_file_size(allocated), (off_t)ring_file_size(wanted)))
            SHARED_SWAP_IF(pool->header->allocated, allocated, wanted);
        system_close(fd);
    }
    aside_end(&aside);
    if (allocated_chunks(pool) > allocated)
        return true;
    SHARED_STORE(pool->grow_again, system_clock(CLOCK_MONOTONIC) + GROW_PAUSE);
    return false;
}

static uint32_t claim_between(struct ring_header *header, uint32_t from, uint32_t to,
                              uint64_t claim)
{
    for (uint32_t i = from; i < to; i++)
        if (SHARED_LOAD(header->claims[i]) == 0 && SHARED_SWAP_IF(header->claims[i], 0, claim))
            return i;
    return NO_CHUNK;
}

/* Low chunks go first, since they are the ones in the cache and the page tables. */
uint32_t pool_claim(struct pool *pool, uint32_t holder, enum claim_rank rank, uint64_t *sequence)
{
    struct ring_header *header = pool->header;
    *sequence = SHARED_ADD(header->sequence, 1) + 1;
    uint64_t claim = ring_claim(*sequence, holder);
    uint32_t allocated, index;
    do {
        allocated = allocated_chunks(pool);
        uint32_t limit = chunks_open_to(rank, allocated), hint = SHARED_LOAD(header->free_hint);
        hint = hint < limit ? hint : limit;
        index = claim_between(header, hint, limit, claim);
        if (index == NO_CHUNK)
            index = claim_between(header, 0, hint, claim);
    } while (index == NO_CHUNK && grow(pool, allocated));
    if (index == NO_CHUNK)
        return NO_CHUNK;
    if (!pool_chunk(pool, index)) {
        SHARED_STORE(header->claims[index], 0);
        return NO_CHUNK;
    }
    SHARED_STORE(header->free_hint, index + 1);
    return index;
}
