/* The part of a report that is about MPI's ranks. Neither adds anything if the tree has none. */
#pragma once

#include "client/trace/tree.h"

/* The `top` ranks that delayed others most, and the `top` pairs that sent most. */
void report_add_ranks_text(struct buffer *out, const struct tree *tree, size_t top);
/* The member "ranks" of an open object, with all of them. */
void report_add_ranks_json(struct buffer *out, const struct tree *tree);
