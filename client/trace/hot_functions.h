/* The function that was sampled most often, for each of the caller's groups of stretches. */
#pragma once

#include "client/trace/tree.h"

/* All zeros is empty. */
struct hot_functions {
    /* Private. */
    struct span_index stretches; /* by thread and start, with groups for spans */
    struct table hottest;
};

/* A thread of the span's process computed in `range`, which is on the tree's times. `thread` is its
 * thread_key(), or 0 if it may have been any. Give them the last first. */
void hot_functions_note(struct hot_functions *hot, const struct tree *tree, uint32_t span,
                        uint64_t thread, uint32_t group, struct time_range range);
/* Reads the stack samples. Call it once, after the last stretch. */
void hot_functions_find(struct hot_functions *hot, const struct tree *tree);
/* Borrowed from the store. Empty if there is none, or it says no more than the program's name. */
struct text hot_function_of(const struct hot_functions *hot, uint32_t group, struct text program);
void hot_functions_clear(struct hot_functions *hot);
