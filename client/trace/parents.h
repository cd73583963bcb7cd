/*
 * Finds spans by id, as a step in building a tree. A span mostly ends after its children, so only
 * the ids that are still wanted are kept. They are few, however many the spans are.
 */
#pragma once

#include "client/trace/tree.h"

/* All zeros is empty. */
struct wanted_ids {
    struct wanted_id *slots;
    size_t capacity, count;
    bool may_have_cycles; /* some span's parent did not come after it */
};

/* Give each span in turn. It becomes the parent of the earlier ones that named its id. */
void parents_meet(struct wanted_ids *wanted, struct tree *tree, uint32_t span, uint64_t id,
                  uint64_t parent_id);

/* After the last span: asks for one more id. */
void parents_want(struct wanted_ids *wanted, uint64_t id);
/* Then offer every span again, unless `count` is 0. */
void parents_offer(struct wanted_ids *wanted, const struct tree *tree, uint32_t span);
/* Then this gives the remaining spans their parents, or NO_SPAN. */
void parents_settle(struct wanted_ids *wanted, struct tree *tree);
/* The last span with an id that was asked for, or NO_SPAN. */
uint32_t parents_find(const struct wanted_ids *wanted, uint64_t id);
