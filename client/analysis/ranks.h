/* The ranks of MPI jobs, from the events of the mpi wrapper: who waited for whom, and how long. */
#pragma once

#include "client/analysis/wait_edge.h"

/* Adds an edge from each MPI call to the last rank that came to it after it had begun. */
void rank_edges(const struct tree *tree, struct wait_edges *edges);

struct rank_traffic {
    int32_t to;
    uint64_t messages;
    int64_t bytes;
};

/* One process, from the end of its MPI_Init to the end of its last call. */
struct rank_times {
    int32_t rank, pid;
    uint32_t host;
    int64_t computing;     /* outside MPI */
    int64_t waiting;       /* in MPI, for a rank that had not yet come */
    int64_t communicating; /* the rest */
    /* What others waited for it while it was not waiting itself. That includes the time of those
     * who waited for them in turn. */
    int64_t delaying;
    ARRAY_OF(struct rank_traffic) sent; /* in order of rank */
};

struct ranks {
    struct rank_times *items; /* in order of rank */
    size_t count, capacity;
};

struct ranks ranks_find(const struct tree *tree);
void ranks_free(struct ranks *ranks);
