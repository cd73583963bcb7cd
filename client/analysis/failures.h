/* Tells the spans that failed a job from those that only gave a status, as conditions do. */
#pragma once

#include "client/trace/tree.h"

/* By span: whether it is a root that failed, or is why its parent did, and so on up to one. NULL if
 * no root failed; else the caller's to free. */
bool *failures_find_fatal(const struct tree *tree);

/* The innermost span that failed `root`, the first of them if there are several. It may be `root`
 * itself. `fatal` is from above. */
uint32_t failure_origin(const struct tree *tree, const bool *fatal, uint32_t root);
