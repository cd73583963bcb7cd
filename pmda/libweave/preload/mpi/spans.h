/* The span of an MPI call, and of a run of calls that poll. Any thread. */
#pragma once

#include "pmda/libweave/preload/mpi/requests.h"

#define SPAN_NAME(text) #text
#define UNPACK(...) __VA_ARGS__

/* Returns the expression's value. The span of MPI_Send is mpi.Send. */
#define TRACED(function, expression, ...) \
    polling_end(); \
    weave_span_t span = \
        weave_begin(SPAN_NAME(mpi.function), WEAVE_INT("rank", own_rank()), ##__VA_ARGS__); \
    int result = (expression); \
    weave_end(span, result); \
    return result

/* The parameters that many calls share, and their names. */
#define OUT const void *out, int out_count, MPI_Datatype out_type
#define IN void *in, int in_count, MPI_Datatype in_type
#define OUT_NAMES out, out_count, out_type
#define IN_NAMES in, in_count, in_type

/*
 * Tests and Iprobes are called in tight loops, so they have no spans of their own. Calls that
 * follow each other at once make one span, mpi.poll, until one finds what it looks for.
 * poll_end() then begins that span, for the caller to end, and gives its start in `start`.
 */
void poll_begin(void);
weave_span_t poll_end(bool has_found, int64_t *start);
/* Before any other call. */
void polling_end(void);
