#include "pmda/source/ring/file.h"

#include "pmda/counters/registry.h"
#include "pmda/clock/clock.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* A ring's bookmark: the last change that the agent meant to make to it. */
struct progress {
    uint64_t ring;
    uint64_t claim; /* of the chunk that it was for */
    uint32_t chunk;
    uint32_t offset;
    uint64_t value;
};

uint64_t file_name_bookmark_key(const struct file_name *name)
{
    return text_hash(text_of(name->text));
}

void file_name_forget_bookmark(const struct file_name *name, struct sink *sink)
{
    sink_begin_batch(sink);
    sink_commit(sink, &(struct bookmark){.key = file_name_bookmark_key(name)});
}

bool file_name_get_bookmark(const struct file_name *name, struct sink *sink, void *value,
                            size_t size)
{
    size_t count;
    struct bookmark *all = sink_bookmarks(sink, &count);
    uint64_t key = file_name_bookmark_key(name);
    bool found = false;
    for (size_t i = 0; i < count && !found; i++) {
        found = all[i].key == key && all[i].length == size;
        if (found)
            memcpy(value, all[i].value, size);
    }
    free(all);
    return found;
}

struct ring_file *ring_file_new(const struct file_name *name, int fd, ino_t inode)
{
    struct ring_file *ring = must_calloc(1, sizeof *ring);
    ring->name = *name;
    ring->fd = fd;
    ring->inode = inode;
    ring->last_active = clock_raw_now();
    return ring;
}

void ring_file_free(struct ring_file *ring)
{
    if (ring->header)
        guarded_unmap(&ring->mapping);
    close(ring->fd);
    free(ring);
}

static uint64_t claim_of(const struct ring_file *ring, uint32_t chunk)
{
    return chunk < ring->capacity ? SHARED_LOAD(ring->header->claims[chunk]) : 0;
}

void ring_file_commit(struct ring_file *ring, struct sink *sink, uint32_t chunk, uint64_t *counter,
                      uint64_t value)
{
    struct progress progress = {ring->id, claim_of(ring, chunk), chunk,
                                (char *)counter - (char *)ring->header, value};
    struct bookmark bookmark = {file_name_bookmark_key(&ring->name), sizeof progress, {0}};
    memcpy(bookmark.value, &progress, sizeof progress);
    sink_commit(sink, &bookmark);
    SHARED_STORE(*counter, value);
}

static void finish_last_commit(struct ring_file *ring, struct sink *sink)
{
    struct progress progress;
    if (!file_name_get_bookmark(&ring->name, sink, &progress, sizeof progress) ||
        progress.ring != ring->id || progress.claim != claim_of(ring, progress.chunk) ||
        progress.offset >= ring->mapping.size || progress.offset % sizeof progress.value)
        return;
    uint64_t *counter = (uint64_t *)((char *)ring->header + progress.offset);
    if (SHARED_LOAD(*counter) < progress.value)
        SHARED_STORE(*counter, progress.value);
}

static enum ring_health map_if_ready(struct ring_file *ring, struct sink *sink)
{
    struct {
        uint64_t magic, id;
        uint32_t capacity;
    } start = {0};
    /* The magic is stored last, so the rest is read again once it is there. */
    if (pread(ring->fd, &start, sizeof start.magic, 0) <= 0 || start.magic == 0)
        return RING_UNREADY;
    if (pread(ring->fd, &start, sizeof start, 0) != sizeof start || start.magic != RING_MAGIC ||
        start.capacity < RING_CHUNKS_MIN || start.capacity > RING_CHUNKS_MAX)
        return RING_RUINED;
    if (!guarded_map(&ring->mapping, ring->fd, ring_file_size(start.capacity)))
        return RING_UNREADY;
    ring->header = ring->mapping.start;
    ring->id = start.id;
    ring->capacity = start.capacity;
    finish_last_commit(ring, sink);
    return RING_SOUND;
}

void ring_file_check(struct ring_file *ring, struct sink *sink)
{
    if (!ring->header)
        ring->health = map_if_ready(ring, sink);
    uint32_t allocated = ring->header ? SHARED_LOAD(ring->header->allocated) : 0;
    struct stat status;
    if (fstat(ring->fd, &status) != 0)
        return;
    ring->is_unlinked = status.st_nlink == 0;
    if (!ring->header)
        return;

    int64_t present = (status.st_size - RING_HEADER_SIZE) / RING_CHUNK_SIZE;
    if (status.st_size < RING_HEADER_SIZE || SHARED_LOAD(ring->header->magic) != RING_MAGIC ||
        SHARED_LOAD(ring->header->id) != ring->id || ring->mapping.has_faulted ||
        SHARED_LOAD(ring->header->capacity) != ring->capacity || allocated < RING_CHUNKS_MIN ||
        allocated > ring->capacity)
        ring->health = RING_RUINED;
    else if (present < allocated || status.st_nlink > 1)
        ring->health = RING_TRUNCATED;
    if (ring->is_unlinked || ring->health != RING_SOUND)
        SHARED_STORE(ring->header->is_retired, 1);
    ring->allocated = ring->health == RING_RUINED ? 0 : min_i64(allocated, present);
}

void ring_file_free_chunk(struct ring_file *ring, uint32_t index)
{
    struct ring_header *header = ring->header;
    struct ring_chunk *chunk = ring_chunk_at(header, index);
    SHARED_STORE(chunk->written, 0);
    SHARED_STORE(chunk->read, 0);
    SHARED_STORE(header->claims[index], 0);
    if (index < SHARED_LOAD(header->free_hint))
        SHARED_STORE(header->free_hint, index);
    SHARED_ADD(header->releases, 1);
}

void add_damage(struct sink *sink, uint32_t uid)
{
    static uint64_t damaged;
    struct event loss = {.head = {.type = EVENT_LOSS,
                                  .cause = LOSS_RING_DAMAGED,
                                  .count = COUNT_UNKNOWN,
                                  .source = SOURCE_NONE,
                                  .uid = uid,
                                  .time = clock_raw_now()}};
    sink_add(sink, &loss, STAMP_RAW);
    registry_post_int(METRIC_RING_DAMAGED, NULL, (int64_t)++damaged);
}

void report_damage(struct sink *sink, uint32_t uid)
{
    sink_begin_batch(sink);
    add_damage(sink, uid);
    sink_commit(sink, NULL);
}
