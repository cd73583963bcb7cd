/*
 * Which spans their parents did not wait for. A shell says so of its children; for a program it is
 * inferred. These are steps in building a tree, and are taken once the children have their times.
 */
#pragma once

#include "client/trace/tree.h"

/* A program that outlived its parent, or beside which the parent worked or waited for something
 * else; a marker on another thread of a watched process; or a hold of a lock. */
bool runs_in_background(const struct tree *tree, uint32_t span);

/* Puts in the background the children that were stopped because the real work was over. The
 * children must be in order of their ends. */
void find_dismissed_helpers(struct tree *tree, uint32_t parent);

/* Whether the wait was a poll that named a helper, which was idle until it was killed. */
bool names_dismissed_helper(const struct tree *tree, const struct tree_wait *wait);

bool is_lock_hold(const struct store *store, record_ref ref);
