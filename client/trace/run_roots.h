/* Which of a tree's roots make up the run whose path is wanted. */
#pragma once

#include "client/trace/tree.h"

struct run_roots {
    struct time_range range;
    uint32_t chosen;
    bool is_thread; /* there are only the kernel's spans, and the run is the thread of `chosen` */
    uint32_t left;  /* private */
};

/* The tree must have a span. See causes_options for `member`. */
struct run_roots run_roots_choose(const struct tree *tree, uint32_t member, bool has_thread_states);

/* The last of them to end that started before `time`, which must be within the range and must never
 * grow. A script that only uses begin and end has many roots, one after the other. */
uint32_t run_root_before(struct run_roots *run, const struct tree *tree, int64_t time);
