/* One ring file as the agent holds it. For the ring source's thread. */
#pragma once

#include "pmda/ring/format.h"
#include "pmda/intake/sink.h"
#include "pmda/source/ring/guard.h"

#include <sys/types.h>

enum {
    RING_FILE_NAME_MAX = 80,
    GAUGE_MEMORY = 256
};

/* What the name of a file in the ring directory says. */
struct file_name {
    char text[RING_FILE_NAME_MAX];
    uint32_t uid;
    bool is_of_this_boot;
};

enum ring_health {
    RING_UNREADY, /* its maker has not finished, or found no space */
    RING_SOUND,
    RING_TRUNCATED, /* what is left can be read */
    RING_RUINED
};

struct ring_file {
    struct ring_file *next;
    struct file_name name;
    int fd;
    ino_t inode;
    bool is_unlinked;
    enum ring_health health;
    struct guarded mapping;
    struct ring_header *header; /* NULL while it is not mapped */
    uint64_t id;
    uint32_t capacity, allocated;

    bool is_caught_up;    /* the latest pass read all that was there */
    int64_t owed;         /* bytes to read before all that was there at the checkpoint is read */
    int64_t last_active;  /* raw time */
    uint32_t chunks_used; /* at the latest pass */
    struct {
        uint64_t name;
        int64_t time;
    } gauges[GAUGE_MEMORY];       /* when each was last set, since writers are not read in order */
    struct marker_tables *tables; /* see markers.h */
};

/* Takes over `fd`. */
struct ring_file *ring_file_new(const struct file_name *name, int fd, ino_t inode);
void ring_file_free(struct ring_file *ring);

/* Looks at the file again, maps it once it is ready, and sets `health`. */
void ring_file_check(struct ring_file *ring, struct sink *sink);

/*
 * Commits the open batch and then raises `counter`, which lies in the ring, to `value`. If the
 * agent is killed in between, the next one finishes the job. `chunk` is the one that `counter`
 * lies in, or UINT32_MAX for the header.
 */
void ring_file_commit(struct ring_file *ring, struct sink *sink, uint32_t chunk, uint64_t *counter,
                      uint64_t value);

void ring_file_free_chunk(struct ring_file *ring, uint32_t index);

/* Adds to the open batch a loss of an unknown number of the user's records. */
void add_damage(struct sink *sink, uint32_t uid);
/* The same, in a batch of its own. */
void report_damage(struct sink *sink, uint32_t uid);

uint64_t file_name_bookmark_key(const struct file_name *name);
void file_name_forget_bookmark(const struct file_name *name, struct sink *sink);
/* False, leaving `value` alone, unless there is a bookmark of that size. */
bool file_name_get_bookmark(const struct file_name *name, struct sink *sink, void *value,
                            size_t size);

static inline uint32_t ring_file_slot_count(const struct ring_file *ring)
{
    return min_size(SHARED_LOAD(ring->header->slots_used), RING_SLOTS);
}

static inline enum stamp ring_file_stamp(const struct ring_file *ring)
{
    return ring->name.is_of_this_boot ? STAMP_RAW : STAMP_WALL;
}
