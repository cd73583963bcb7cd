/*
 * A producer's mapping of a ring. The header and the first chunks, 1 MiB, are always mapped; later
 * chunks are mapped in windows, while they are used and the program's limits leave room.
 * Call these under process_lock(), unless they say otherwise. errno is not kept.
 */
#pragma once

#include "pmda/libweave/directory.h"

enum {
    WINDOW_CHUNKS = RING_CHUNKS_MIN,
    WINDOW_SIZE = WINDOW_CHUNKS * RING_CHUNK_SIZE
};

struct ring_mapping {
    struct ring_header *header;
    struct ring_mapping *next;
    enum ring_role role;
    bool is_shared;   /* other processes write to it too */
    bool is_left;     /* no new writer may come */
    uint32_t writers; /* that have a slot, unless it is shared */
    uint32_t capacity;
    ino_t inode;
    int64_t retry_at; /* after a failure to map or grow */
    char path[DIRECTORY_PATH_MAX];
    struct ring_window {
        char *start;
        uint32_t users; /* 0 if it is not mapped, else 1 + the writers whose chunk is in it */
        bool was_used;  /* since mapping_trim() last asked */
    } windows[RING_CHUNKS_MAX / WINDOW_CHUNKS];
};

/* A load from a page that will be written. In a new process a plain load would take a fault that
 * maps all the pages around, and the write would then take another. */
#define LOAD_TO_WRITE(place) \
    __atomic_fetch_add((volatile __typeof__(place) *)&(place), 0, __ATOMIC_ACQUIRE)

/* All of this process's, the latest first. */
extern struct ring_mapping *ring_mappings __attribute__((visibility("hidden")));

/* Makes the file if it is missing. NULL on failure. */
struct ring_mapping *mapping_open(const struct ring_directory *directory, enum ring_role role,
                                  uint32_t capacity, uint64_t random);

/* It must have no writers. Unless `is_alone`, other threads may still use a marker's mode or a
 * count of losses, so private memory takes the place of those. */
void mapping_close(struct ring_mapping *ring, bool is_alone);

bool mapping_is_unlinked(const struct ring_mapping *ring);

/* Any thread. Takes the space for a part of the ring, which is false where a write would raise
 * SIGBUS. */
bool mapping_reserve(void *start, size_t size);

/* Any thread. A chunk stays mapped from a hold to its release. NULL if its window is not mapped. */
struct ring_chunk *mapping_hold(struct ring_mapping *ring, uint32_t index);
void mapping_release(struct ring_mapping *ring, uint32_t index);

/* Maps the window of a chunk and holds the chunk. One past the ring's end makes the ring grow. */
struct ring_chunk *mapping_fetch(struct ring_mapping *ring, uint32_t index);

/* Unmaps idle windows, and unlocks what the program's mlockall() has locked. With `keeps_busy`,
 * windows that were used in about the last second stay. */
void mapping_trim(bool keeps_busy);

/* Whether the address is in a ring. */
bool mapping_contains(uintptr_t address);

/* For a handler of SIGBUS. If the address is in a ring, whose file must have been cut short, this
 * puts a damaged ring of private memory in its place. */
bool mapping_absorb_fault(const void *address);
