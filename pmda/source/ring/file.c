#include "pmda/source/ring/file.h"

#include "pmda/clock/clock.h"
#include "pmda/counters/registry.h"
#include "pmda/source/bus_error.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Version 1 has the same chunks and the same start of a header. Its tables are not read. */
#define RING_MAGIC_1 UINT64_C(0x31676e6972767765)
struct ring_header_1 {
    char start[offsetof(struct ring_header, losses)];
    struct ring_slot slots[2048];
    uint64_t claims[RING_CHUNKS_MAX];
    struct ring_loss losses[RING_LOSS_STRIPES][RING_LOSS_CAUSES][RING_ACCOUNTS];
};

static LIST_HEAD(, ring_file) mapped_rings;

/* A ring's bookmark: the last change that the agent meant to make to it. */
struct ring_progress {
    uint64_t ring;
    uint64_t claim; /* of the chunk that it was for */
    uint32_t chunk;
    uint32_t offset;
    uint64_t value;
};

/* Only the latest commit can be unfinished, so the many private rings share one bookmark. */
uint64_t ring_name_bookmark_key(const struct ring_name *name)
{
    return text_hash(text_of(name->role == RING_PRIVATE ? "private" : name->text));
}

void forget_ring_bookmark(struct sink *sink, uint64_t key)
{
    sink_begin_batch(sink);
    sink_commit(sink, &(struct bookmark){.key = key});
}

bool ring_name_get_bookmark(const struct ring_name *name, struct sink *sink, void *value,
                            size_t size)
{
    size_t count;
    struct bookmark *all = sink_bookmarks(sink, &count);
    uint64_t key = ring_name_bookmark_key(name);
    bool found = false;
    for (size_t i = 0; i < count && !found; i++) {
        found = all[i].key == key && all[i].length == size;
        if (found)
            memcpy(value, all[i].value, size);
    }
    free(all);
    return found;
}

struct ring_file *ring_file_new(const struct ring_name *name, int fd)
{
    struct ring_file *ring = must_calloc(1, sizeof *ring);
    ring->name = *name;
    ring->fd = fd;
    ring->found = ring->last_active = clock_raw_now();
    return ring;
}

void ring_file_free(struct ring_file *ring)
{
    if (ring->header) {
        LIST_REMOVE(ring, mapped);
        munmap(ring->header, ring->mapped_size);
    }
    free(ring->seen);
    close(ring->fd);
    free(ring);
}

static uint64_t claim_of(const struct ring_file *ring, uint32_t chunk)
{
    return chunk < ring->allocated ? SHARED_LOAD(ring->claims[chunk]) : 0;
}

void ring_file_commit(struct ring_file *ring, struct sink *sink, uint32_t chunk, uint64_t *counter,
                      uint64_t value)
{
    struct ring_progress progress = {ring->id, claim_of(ring, chunk), chunk,
                                     (char *)counter - (char *)ring->header, value};
    struct bookmark bookmark = {ring_name_bookmark_key(&ring->name), sizeof progress, {0}};
    memcpy(bookmark.value, &progress, sizeof progress);
    sink_commit(sink, &bookmark);
    SHARED_STORE(*counter, value);
}

static void finish_last_commit(struct ring_file *ring, struct sink *sink)
{
    struct ring_progress progress;
    if (!ring_name_get_bookmark(&ring->name, sink, &progress, sizeof progress) ||
        progress.ring != ring->id || progress.claim != claim_of(ring, progress.chunk) ||
        progress.offset >= ring->mapped_size || progress.offset % sizeof progress.value)
        return;
    uint64_t *counter = (uint64_t *)((char *)ring->header + progress.offset);
    if (SHARED_LOAD(*counter) < progress.value)
        SHARED_STORE(*counter, progress.value);
}

/* Where a ring has been cut short, zeros take the place of the rest. */
static bool absorb_fault(void *address)
{
    for (struct ring_file *ring = LIST_FIRST(&mapped_rings); ring; ring = LIST_NEXT(ring, mapped)) {
        size_t offset = (uintptr_t)address - (uintptr_t)ring->header;
        if (offset >= ring->mapped_size)
            continue;
        ring->has_faulted = true;
        offset -= offset % getpagesize();
        return mmap((char *)ring->header + offset, ring->mapped_size - offset,
                    PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED,
                    -1, 0) != MAP_FAILED;
    }
    return false;
}

static size_t size_with(const struct ring_file *ring, uint32_t chunks)
{
    return ring->name.role == RING_LOSSES ? RING_LOSSES_SIZE : ring_file_size(chunks);
}

static bool map_chunks(struct ring_file *ring, uint32_t chunks)
{
    size_t size = size_with(ring, chunks);
    void *start = ring->header ? mremap(ring->header, ring->mapped_size, size, MREMAP_MAYMOVE)
                               : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, 0);
    if (start == MAP_FAILED)
        return false;
    if (!ring->header) {
        bus_error_catch(absorb_fault);
        LIST_INSERT_HEAD(&mapped_rings, ring, mapped);
        madvise(start, size, MADV_RANDOM); /* most of a small ring is holes */
    }
    struct ring_header_1 *old = ring->name.is_version_1 ? start : NULL;
    ring->header = start;
    ring->mapped_size = size;
    ring->slots = old ? old->slots : ring->header->slots;
    ring->slot_count = !chunks ? 0 : old ? COUNT_OF(old->slots) : RING_SLOTS;
    ring->claims = old ? old->claims : ring->header->claims;
    ring->losses = old ? old->losses : ring->header->losses;
    ring->seen = must_realloc(ring->seen, chunks + 1, sizeof *ring->seen);
    memset(ring->seen, 0, chunks * sizeof *ring->seen);
    ring->allocated = chunks;
    return true;
}

static bool is_plausible(const struct ring_file *ring, uint64_t magic, uint32_t capacity,
                         uint32_t allocated)
{
    return magic == (ring->name.is_version_1 ? RING_MAGIC_1 : RING_MAGIC) &&
           capacity <= RING_CHUNKS_MAX && allocated <= capacity &&
           (ring->name.role == RING_LOSSES ? allocated == 0 : allocated >= RING_CHUNKS_MIN);
}

static enum ring_health map_if_ready(struct ring_file *ring, struct sink *sink)
{
    struct {
        uint64_t magic, id;
        uint32_t capacity, allocated;
    } start = {0};
    /* The magic is stored last, so the rest is read again once it is there. */
    if (pread(ring->fd, &start, sizeof start.magic, 0) <= 0 || start.magic == 0)
        return RING_UNREADY;
    if (pread(ring->fd, &start, sizeof start, 0) != sizeof start ||
        !is_plausible(ring, start.magic, start.capacity, start.allocated))
        return RING_RUINED;
    if (!map_chunks(ring, start.allocated))
        return ring->is_abandoned ? RING_RUINED : RING_UNREADY;
    ring->id = start.id;
    ring->capacity = start.capacity;
    SHARED_STORE(ring->header->is_known, 1);
    finish_last_commit(ring, sink);
    return RING_SOUND;
}

static void look_at_file(struct ring_file *ring)
{
    struct stat status;
    if (fstat(ring->fd, &status) != 0)
        return;
    ring->is_unlinked = status.st_nlink == 0;
    if (ring->health != RING_SOUND ||
        ((size_t)status.st_size >= ring->mapped_size && status.st_nlink <= 1))
        return;
    ring->health = RING_TRUNCATED;
    ring->allocated =
        min_i64(ring->allocated, max_i64(status.st_size - RING_HEADER_SIZE, 0) / RING_CHUNK_SIZE);
}

void ring_file_check(struct ring_file *ring, struct sink *sink, bool looks_at_file)
{
    if (!ring->header)
        ring->health = map_if_ready(ring, sink);
    if (ring->health == RING_SOUND) {
        const struct ring_header *header = ring->header;
        uint32_t allocated = SHARED_LOAD(header->allocated);
        if (!is_plausible(ring, SHARED_LOAD(header->magic), ring->capacity, allocated) ||
            SHARED_LOAD(header->id) != ring->id || allocated < ring->allocated ||
            SHARED_LOAD(header->capacity) != ring->capacity || ring->has_faulted) {
            ring->health = RING_RUINED;
            ring->allocated = 0;
        } else if (SHARED_LOAD(header->state) == RING_DAMAGED ||
                   (allocated > ring->allocated && !map_chunks(ring, allocated))) {
            ring->health = RING_TRUNCATED;
        }
    }
    if (looks_at_file)
        look_at_file(ring);
}

static uint64_t digest_with(uint64_t digest, uint64_t word)
{
    digest = (digest ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return digest ^ digest >> 32;
}

uint64_t ring_file_digest(const struct ring_file *ring)
{
    uint64_t digest = digest_with(1, ring->allocated);
    for (uint32_t i = 0, count = ring_file_slots_used(ring); i < count; i++) {
        uint64_t place = SHARED_LOAD(ring->slots[i].current);
        uint32_t index = ring_chunk_of(place);
        uint64_t written =
            index < ring->allocated ? SHARED_LOAD(ring_chunk_at(ring->header, index)->written) : 0;
        digest =
            digest_with(digest_with(digest, place), written << 1 | ring_file_has_writer(ring, i));
    }
    /* For a writer that was killed between taking a chunk and saying so in its slot. */
    return digest_with(digest, ring->allocated ? SHARED_LOAD(ring->header->sequence) : 0) ?: 1;
}

void ring_file_free_chunk(struct ring_file *ring, uint32_t index)
{
    struct ring_header *header = ring->header;
    struct ring_chunk *chunk = ring_chunk_at(header, index);
    SHARED_STORE(chunk->written, 0);
    SHARED_STORE(chunk->read, 0);
    SHARED_STORE(ring->claims[index], 0);
    if (index < SHARED_LOAD(header->free_hint))
        SHARED_STORE(header->free_hint, index);
    SHARED_ADD(header->releases, 1);
}

void add_uncounted_loss(struct sink *sink, uint32_t uid, enum loss_cause cause)
{
    static uint64_t damaged;
    struct event loss = {.head = {.type = EVENT_LOSS,
                                  .cause = cause,
                                  .count = COUNT_UNKNOWN,
                                  .source = SOURCE_NONE,
                                  .uid = uid,
                                  .time = clock_raw_now()}};
    sink_add(sink, &loss, STAMP_RAW);
    if (cause == LOSS_RING_DAMAGED)
        registry_post_int(METRIC_RING_DAMAGED, NULL, (int64_t)++damaged);
}

void report_uncounted_loss(struct sink *sink, uint32_t uid, enum loss_cause cause)
{
    sink_begin_batch(sink);
    add_uncounted_loss(sink, uid, cause);
    sink_commit(sink, NULL);
}
