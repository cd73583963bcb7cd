/* The edges of a tree, from all kinds of evidence. */
#pragma once

#include "client/analysis/wait_edge.h"

/* Those of messages, collectives and mutexes, in order of waiter and time. */
void edges_find(const struct tree *tree, struct wait_edges *edges);

/* The waiter's first edge from `time` on, or else its last; NULL if it has none. */
const struct wait_edge *edge_at(const struct wait_edges *edges, uint32_t waiter, int64_t time);

/* EDGE_MUTEX or EDGE_MESSAGE for a call that does nothing but wait for one, even if it spins on a
 * CPU to do so; or else EDGE_NONE. */
enum edge_kind edge_awaited_by(const struct tree *tree, uint32_t span);
