/* What code a process has where, and from that the names of a sample's frames. */
#pragma once

#include "metrics/util/table.h"
#include "pmda/source/process/stacks/perf_map.h"
#include "pmda/source/process/stacks/unwind.h"

/* The files that a job's processes share. Start with code_cache_clear() on all zeros. */
struct code_cache {
    struct table files; /* by device, inode and time of change */
    size_t bytes;
    uint32_t generation;
    int64_t cleared;
};

/* Set `pid`, and the rest to zero. */
struct address_space {
    int32_t pid;
    uid_t owner;
    int64_t born; /* on CLOCK_MONOTONIC_RAW */
    struct code_ranges mappings;
    struct perf_map compiled;
    int64_t compiled_read; /* when */
};

void code_cache_clear(struct code_cache *cache);

/* Takes its owner, birth and mappings from /proc. */
void address_space_load(struct address_space *space);
/* Forgets all its code. */
void address_space_clear(struct address_space *space);

/* Adds the stack to `folded`, outermost first, in at most `limit` bytes. */
void address_space_fold(struct address_space *space, struct code_cache *cache,
                        struct unwinder *unwinder, int64_t time, size_t limit,
                        struct buffer *folded);
