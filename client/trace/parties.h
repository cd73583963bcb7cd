/* Who each wait was for, where that is a process of the same trace. */
#pragma once

#include "client/trace/tree.h"

/* The last step in building a tree. It sets each wait's `other`, and adds the inferred waits. */
void find_parties(struct tree *tree);

/* The outermost span of the process with that process_key() at `time`, which is on the times of the
 * records. It may have ended. NO_SPAN if there is none. */
uint32_t party_at(const struct tree *tree, uint64_t process, int64_t time);
