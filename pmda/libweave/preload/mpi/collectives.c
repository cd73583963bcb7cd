/* The calls that all members of a communicator make. Their spans of one call have the same key. */
#include "pmda/libweave/preload/mpi/spans.h"

#define TOGETHER(function, expression) \
    struct mpi_collective call = next_collective(comm); \
    char key[KEY_SIZE]; \
    TRACED(function, expression, WEAVE_STR("collective", collective_key(call, key)))

/* Both take `comm` after the given parameters. */
#define COLLECT(blocking, nonblocking, parameters, arguments) \
    int MPI_##blocking(UNPACK parameters MPI_Comm comm) \
    { \
        TOGETHER(blocking, PMPI_##blocking(UNPACK arguments comm)); \
    } \
    int MPI_##nonblocking(UNPACK parameters MPI_Comm comm, MPI_Request *request) \
    { \
        TOGETHER(nonblocking, \
                 note_collective_request(PMPI_##nonblocking(UNPACK arguments comm, request), \
                                         request, call, NULL)); \
    }

/* The parameters are those between the old communicator and the new. */
#define CREATE(function, name, parameters, arguments) \
    int MPI_##function(MPI_Comm comm, UNPACK parameters MPI_Comm *made) \
    { \
        TOGETHER(name, note_created(PMPI_##function(comm, UNPACK arguments made), call, made)); \
    }

/* The same, for a call that is not made by exactly the members of the old communicator. */
#define CREATE_APART(function, parameters, arguments) \
    int MPI_##function(MPI_Comm comm, UNPACK parameters MPI_Comm *made) \
    { \
        polling_end(); \
        weave_span_t span = weave_begin(SPAN_NAME(mpi.function), WEAVE_INT("rank", own_rank())); \
        int result = PMPI_##function(comm, UNPACK arguments made); \
        note_created(result, (struct mpi_collective){0}, made); \
        return end_as_first_call(span, result, made); \
    }

/* The call that starts a communicator has the number 0 in it. */
static int end_as_first_call(weave_span_t span, int result, const MPI_Comm *comm)
{
    const struct mpi_members *members = result == MPI_SUCCESS ? members_of(*comm) : NULL;
    char key[KEY_SIZE];

    if (members)
        weave_end(
            span, result, WEAVE_INT("rank", own_rank()),
            WEAVE_STR("collective", collective_key((struct mpi_collective){members->id, 0}, key)));
    else
        weave_end(span, result);
    return result;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses) */

int MPI_Init(int *argc, char ***argv)
{
    weave_span_t span = weave_begin("mpi.Init");

    return end_as_first_call(span, PMPI_Init(argc, argv), &(MPI_Comm){MPI_COMM_WORLD});
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    weave_span_t span = weave_begin("mpi.Init");

    return end_as_first_call(span, PMPI_Init_thread(argc, argv, required, provided),
                             &(MPI_Comm){MPI_COMM_WORLD});
}

int MPI_Finalize(void)
{
    MPI_Comm comm = MPI_COMM_WORLD;

    pthread_mutex_lock(&mpi_mutex);
    receives_finish();
    pthread_mutex_unlock(&mpi_mutex);
    TOGETHER(Finalize, PMPI_Finalize());
}

int MPI_Comm_idup(MPI_Comm comm, MPI_Comm *made, MPI_Request *request)
{
    TOGETHER(Comm_idup,
             note_collective_request(PMPI_Comm_idup(comm, made, request), request, call, made));
}

int MPI_Comm_free(MPI_Comm *comm)
{
    TRACED(Comm_free, PMPI_Comm_free(comm));
}

int MPI_Comm_disconnect(MPI_Comm *comm)
{
    TRACED(Comm_disconnect, PMPI_Comm_disconnect(comm));
}

/* clang-format off */
CREATE(Comm_dup, Comm_dup, (), ())
CREATE(Comm_dup_with_info, Comm_dup, (MPI_Info info,), (info,))
CREATE(Comm_split, Comm_split, (int colour, int order,), (colour, order,))
CREATE(Comm_split_type, Comm_split, (int type, int order, MPI_Info info,), (type, order, info,))
CREATE(Comm_create, Comm_create, (MPI_Group group,), (group,))
CREATE(Intercomm_merge, Intercomm_merge, (int is_high,), (is_high,))
CREATE(Cart_create, Cart_create, (int count, const int sizes[], const int wraps[], int reorder,),
       (count, sizes, wraps, reorder,))
CREATE(Cart_sub, Cart_sub, (const int kept[],), (kept,))
CREATE(Graph_create, Graph_create, (int count, const int ends[], const int edges[], int reorder,),
       (count, ends, edges, reorder,))
CREATE(Dist_graph_create, Dist_graph_create,
       (int count, const int from[], const int degrees[], const int to[], const int weights[],
        MPI_Info info, int reorder,),
       (count, from, degrees, to, weights, info, reorder,))
CREATE(Dist_graph_create_adjacent, Dist_graph_create,
       (int in_count, const int from[], const int in_weights[], int out_count, const int to[],
        const int out_weights[], MPI_Info info, int reorder,),
       (in_count, from, in_weights, out_count, to, out_weights, info, reorder,))
CREATE_APART(Comm_create_group, (MPI_Group group, int tag,), (group, tag,))
CREATE_APART(Intercomm_create, (int leader, MPI_Comm bridge, int far_leader, int tag,),
             (leader, bridge, far_leader, tag,))

#define OUT_EACH(place, type) const void *out, const int out_counts[], const place out_places[], type
#define IN_EACH(place, type) void *in, const int in_counts[], const place in_places[], type
#define OUT_V OUT_EACH(int, MPI_Datatype out_type)
#define IN_V IN_EACH(int, MPI_Datatype in_type)
#define BOTH_W(place) \
    OUT_EACH(place, const MPI_Datatype out_type[]), IN_EACH(place, const MPI_Datatype in_type[])
#define OUT_V_NAMES out, out_counts, out_places, out_type
#define IN_V_NAMES in, in_counts, in_places, in_type
#define REDUCTION(counts) const void *out, void *in, counts, MPI_Datatype type, MPI_Op op
#define REDUCTION_NAMES out, in, count, type, op
COLLECT(Barrier, Ibarrier, (), ())
COLLECT(Bcast, Ibcast, (IN, int root,), (IN_NAMES, root,))
COLLECT(Reduce, Ireduce, (REDUCTION(int count), int root,), (REDUCTION_NAMES, root,))
COLLECT(Allreduce, Iallreduce, (REDUCTION(int count),), (REDUCTION_NAMES,))
COLLECT(Scan, Iscan, (REDUCTION(int count),), (REDUCTION_NAMES,))
COLLECT(Exscan, Iexscan, (REDUCTION(int count),), (REDUCTION_NAMES,))
COLLECT(Reduce_scatter, Ireduce_scatter, (REDUCTION(const int count[]),), (REDUCTION_NAMES,))
COLLECT(Reduce_scatter_block, Ireduce_scatter_block, (REDUCTION(int count),), (REDUCTION_NAMES,))
COLLECT(Gather, Igather, (OUT, IN, int root,), (OUT_NAMES, IN_NAMES, root,))
COLLECT(Gatherv, Igatherv, (OUT, IN_V, int root,), (OUT_NAMES, IN_V_NAMES, root,))
COLLECT(Scatter, Iscatter, (OUT, IN, int root,), (OUT_NAMES, IN_NAMES, root,))
COLLECT(Scatterv, Iscatterv, (OUT_V, IN, int root,), (OUT_V_NAMES, IN_NAMES, root,))
COLLECT(Allgather, Iallgather, (OUT, IN,), (OUT_NAMES, IN_NAMES,))
COLLECT(Allgatherv, Iallgatherv, (OUT, IN_V,), (OUT_NAMES, IN_V_NAMES,))
COLLECT(Alltoall, Ialltoall, (OUT, IN,), (OUT_NAMES, IN_NAMES,))
COLLECT(Alltoallv, Ialltoallv, (OUT_V, IN_V,), (OUT_V_NAMES, IN_V_NAMES,))
COLLECT(Alltoallw, Ialltoallw, (BOTH_W(int),), (OUT_V_NAMES, IN_V_NAMES,))
COLLECT(Neighbor_allgather, Ineighbor_allgather, (OUT, IN,), (OUT_NAMES, IN_NAMES,))
COLLECT(Neighbor_allgatherv, Ineighbor_allgatherv, (OUT, IN_V,), (OUT_NAMES, IN_V_NAMES,))
COLLECT(Neighbor_alltoall, Ineighbor_alltoall, (OUT, IN,), (OUT_NAMES, IN_NAMES,))
COLLECT(Neighbor_alltoallv, Ineighbor_alltoallv, (OUT_V, IN_V,), (OUT_V_NAMES, IN_V_NAMES,))
COLLECT(Neighbor_alltoallw, Ineighbor_alltoallw, (BOTH_W(MPI_Aint),), (OUT_V_NAMES, IN_V_NAMES,))
/* clang-format on */

/* NOLINTEND(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses) */
