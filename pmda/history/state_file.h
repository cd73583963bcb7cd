/* A file of the agent's state: versioned, mapped, and preallocated so that no write can fail. */
#pragma once

#include "metrics/util/base.h"

#include <stdatomic.h>

/* Starts every such file. */
struct state_header {
    char magic[8];
    uint32_t version;
    uint32_t byte_order;
};

struct state_format {
    const char *name; /* of the file */
    char magic[8];
    uint32_t version;
    uint32_t oldest_version; /* since which the format has only been added to */
};

struct state_file {
    int descriptor;
    char *data;
    size_t size;
    bool on_disk;
};

/* False if there is none of that format. One of an older version is given the present number. */
bool state_file_try(struct state_file *file, const char *directory,
                    const struct state_format *format, size_t least_size);

enum state_found {
    STATE_OPENED,
    STATE_MISSING,
    STATE_UNREADABLE
};

/* The same, but a file that cannot be read is renamed NAME.unread, and the agent's log says so. */
enum state_found state_file_open(struct state_file *file, const char *directory,
                                 const struct state_format *format, size_t least_size);

/* Makes a file of zeros after its header, which replaces the old one at state_file_publish().
 * Where the disk has no room it lives in memory, and the agent's log says so. */
void state_file_create(struct state_file *file, const char *directory,
                       const struct state_format *format, size_t size);
void state_file_publish(const struct state_file *file, const char *directory,
                        const struct state_format *format);

/* Maps the `length` bytes from `offset` again after the end, so that a ring never wraps. */
void state_file_mirror(struct state_file *file, size_t offset, size_t length);

void state_file_close(struct state_file *file);

/* Keeps the compiler from reordering stores, so that a kill finds them done in order. */
static inline void state_barrier(void)
{
    atomic_signal_fence(memory_order_seq_cst);
}

/* A number that is never 0, and that nobody can guess. */
uint64_t random_id(void);
