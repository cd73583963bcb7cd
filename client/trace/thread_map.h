/* Where in a tree each thread is to be found. It is filled when it is first asked. */
#pragma once

#include "client/trace/tree.h"

/* Set `tree`, and the rest to zero. */
struct thread_map {
    const struct tree *tree;

    /* Private. */
    bool has_roots, has_lives;
    struct span_index roots, kernel_lives;
    struct table lives;
    struct span_index by_process; /* with thread ids for spans */
};

void thread_map_clear(struct thread_map *map);

/* Of the thread's outermost markers and uprobes, the last to start before `time`; or NO_SPAN. */
uint32_t thread_root_before(struct thread_map *map, uint64_t thread, int64_t time);

/* Of a thread other than its process's first, on the times of the records. NO_RANGE if unknown. */
struct time_range thread_life(struct thread_map *map, uint64_t thread);

/* Up to `limit` such threads that were alive just before `time`, the newest first. Returns how
 * many. Raises `last_end` to the end of each that had gone by then. */
size_t threads_alive(struct thread_map *map, uint64_t process, int64_t time, int32_t *tids,
                     size_t limit, int64_t *last_end);

/* The kernel's span for the life of a process that began before `time`; or NO_SPAN. */
uint32_t kernel_life_of(struct thread_map *map, uint64_t process, int64_t time);

bool is_uprobe(const struct store *store, record_ref ref);
