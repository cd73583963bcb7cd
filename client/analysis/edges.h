/* Edges: where one span could not go on until another had done something. */
#pragma once

#include "client/trace/tree.h"

enum edge_kind {
    EDGE_NONE,  /* the same span goes on */
    EDGE_CHILD, /* a child, a command over ssh, or a job that was waited for */
    EDGE_START, /* the span started the other */
    EDGE_PIPE,
    EDGE_LOCK,
    EDGE_SOCKET,
    EDGE_MESSAGE,
    EDGE_COLLECTIVE,
    EDGE_MUTEX,
    EDGE_WAKE_UP,
    EDGE_KIND_COUNT
};

/*
 * The span `waiter` waited for the thread of the span `other` until `time`, which is on the tree's
 * times: a send began, the last rank entered a collective, or a mutex was released. The path goes
 * on in whatever that thread was doing just before. An edge from before the waiter's start is
 * ignored.
 */
struct wait_edge {
    uint32_t waiter, other;
    int64_t time;
    enum edge_kind kind;
};

/* All zeros is empty. */
struct wait_edges {
    struct wait_edge *items;
    size_t count, capacity;
};

/* Those of messages, collectives and mutexes, in order of waiter and time. */
void edges_find(const struct tree *tree, struct wait_edges *edges);

/* The waiter's first edge from `time` on, or else its last; NULL if it has none. */
const struct wait_edge *edge_at(const struct wait_edges *edges, uint32_t waiter, int64_t time);

/* EDGE_MUTEX or EDGE_MESSAGE for a call that does nothing but wait for one, even if it spins on a
 * CPU to do so; or else EDGE_NONE. */
enum edge_kind edge_awaited_by(const struct tree *tree, uint32_t span);
