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
