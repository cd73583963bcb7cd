/* A span for each MPI call, through the profiling interface. */
#include "pmda/libweave/preload/mpi/matching.h"
#include "pmda/libweave/weave.h"

/* The span is named after the function: MPI_Send is mpi.Send. */
#define TRACED(name, expression, ...) \
    weave_span_t span = weave_begin(name, WEAVE_INT("rank", own_rank()), ##__VA_ARGS__); \
    int result = (expression); \
    weave_end(span, result); \
    return result

#define SEND(function, name) \
    int MPI_##function(const void *data, int count, MPI_Datatype type, int to, int tag, \
                       MPI_Comm comm) \
    { \
        TRACED(name, (note_send(count, type, to, tag, comm), \
                      PMPI_##function(data, count, type, to, tag, comm))); \
    }

#define START_SEND(function, name) \
    int MPI_##function(const void *data, int count, MPI_Datatype type, int to, int tag, \
                       MPI_Comm comm, MPI_Request *request) \
    { \
        TRACED(name, (note_send(count, type, to, tag, comm), \
                      PMPI_##function(data, count, type, to, tag, comm, request))); \
    }

#define PREPARE_SEND(function) \
    int MPI_##function(const void *data, int count, MPI_Datatype type, int to, int tag, \
                       MPI_Comm comm, MPI_Request *request) \
    { \
        return note_request(PMPI_##function(data, count, type, to, tag, comm, request), \
                            REQUEST_PERSISTENT_SEND, request, count, type, to, tag, comm); \
    }

#define CREATE(function, name, parameters, arguments) \
    int MPI_##function parameters \
    { \
        TRACED(name, note_created(PMPI_##function arguments, made)); \
    }

/* Every member's span of one collective call has the same key. */
#define COLLECT(function, name, parameters, arguments) \
    int MPI_##function parameters \
    { \
        char key[KEY_SIZE]; \
        next_collective(comm, key); \
        TRACED(name, PMPI_##function arguments, WEAVE_STR("collective", key)); \
    }

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses) */
/* clang-format off */
SEND(Send, "mpi.Send")
SEND(Ssend, "mpi.Ssend")
SEND(Bsend, "mpi.Bsend")
SEND(Rsend, "mpi.Rsend")
START_SEND(Isend, "mpi.Isend")
START_SEND(Issend, "mpi.Issend")
START_SEND(Ibsend, "mpi.Ibsend")
START_SEND(Irsend, "mpi.Irsend")
PREPARE_SEND(Send_init)
PREPARE_SEND(Ssend_init)
PREPARE_SEND(Bsend_init)
PREPARE_SEND(Rsend_init)

CREATE(Comm_dup, "mpi.Comm_dup", (MPI_Comm comm, MPI_Comm *made), (comm, made))
CREATE(Comm_split, "mpi.Comm_split", (MPI_Comm comm, int colour, int key, MPI_Comm *made),
       (comm, colour, key, made))
CREATE(Comm_split_type, "mpi.Comm_split",
       (MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm *made), (comm, type, key, info, made))
CREATE(Comm_create, "mpi.Comm_create", (MPI_Comm comm, MPI_Group group, MPI_Comm *made),
       (comm, group, made))
CREATE(Cart_create, "mpi.Cart_create",
       (MPI_Comm comm, int count, const int sizes[], const int wraps[], int reorder, MPI_Comm *made),
       (comm, count, sizes, wraps, reorder, made))
CREATE(Cart_sub, "mpi.Cart_sub", (MPI_Comm comm, const int kept[], MPI_Comm *made), (comm, kept, made))

#define OUT const void *out, int out_count, MPI_Datatype out_type
#define IN void *in, int in_count, MPI_Datatype in_type
#define OUT_EACH const void *out, const int out_counts[], const int out_places[], MPI_Datatype out_type
#define IN_EACH void *in, const int in_counts[], const int in_places[], MPI_Datatype in_type
#define REDUCTION const void *out, void *in, int count, MPI_Datatype type, MPI_Op op
COLLECT(Barrier, "mpi.Barrier", (MPI_Comm comm), (comm))
COLLECT(Bcast, "mpi.Bcast", (IN, int root, MPI_Comm comm), (in, in_count, in_type, root, comm))
COLLECT(Reduce, "mpi.Reduce", (REDUCTION, int root, MPI_Comm comm),
        (out, in, count, type, op, root, comm))
COLLECT(Allreduce, "mpi.Allreduce", (REDUCTION, MPI_Comm comm), (out, in, count, type, op, comm))
COLLECT(Scan, "mpi.Scan", (REDUCTION, MPI_Comm comm), (out, in, count, type, op, comm))
COLLECT(Gather, "mpi.Gather", (OUT, IN, int root, MPI_Comm comm),
        (out, out_count, out_type, in, in_count, in_type, root, comm))
COLLECT(Gatherv, "mpi.Gatherv", (OUT, IN_EACH, int root, MPI_Comm comm),
        (out, out_count, out_type, in, in_counts, in_places, in_type, root, comm))
COLLECT(Scatter, "mpi.Scatter", (OUT, IN, int root, MPI_Comm comm),
        (out, out_count, out_type, in, in_count, in_type, root, comm))
COLLECT(Scatterv, "mpi.Scatterv", (OUT_EACH, IN, int root, MPI_Comm comm),
        (out, out_counts, out_places, out_type, in, in_count, in_type, root, comm))
COLLECT(Allgather, "mpi.Allgather", (OUT, IN, MPI_Comm comm),
        (out, out_count, out_type, in, in_count, in_type, comm))
COLLECT(Allgatherv, "mpi.Allgatherv", (OUT, IN_EACH, MPI_Comm comm),
        (out, out_count, out_type, in, in_counts, in_places, in_type, comm))
COLLECT(Alltoall, "mpi.Alltoall", (OUT, IN, MPI_Comm comm),
        (out, out_count, out_type, in, in_count, in_type, comm))
COLLECT(Alltoallv, "mpi.Alltoallv", (OUT_EACH, IN_EACH, MPI_Comm comm),
        (out, out_counts, out_places, out_type, in, in_counts, in_places, in_type, comm))
/* clang-format on */

int MPI_Init(int *argc, char ***argv)
{
    weave_span_t span = weave_begin("mpi.Init");
    int result = PMPI_Init(argc, argv);
    weave_end(span, result, WEAVE_INT("rank", own_rank()));
    return result;
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    weave_span_t span = weave_begin("mpi.Init");
    int result = PMPI_Init_thread(argc, argv, required, provided);
    weave_end(span, result, WEAVE_INT("rank", own_rank()));
    return result;
}

int MPI_Finalize(void)
{
    TRACED("mpi.Finalize", PMPI_Finalize());
}

int MPI_Recv(IN, int from, int tag, MPI_Comm comm, MPI_Status *status)
{
    MPI_Status own, *kept = status == MPI_STATUS_IGNORE ? &own : status;
    TRACED("mpi.Recv",
           note_receive(PMPI_Recv(in, in_count, in_type, from, tag, comm, kept), comm, kept));
}

int MPI_Sendrecv(OUT, int to, int out_tag, IN, int from, int in_tag, MPI_Comm comm,
                 MPI_Status *status)
{
    MPI_Status own, *kept = status == MPI_STATUS_IGNORE ? &own : status;
    TRACED("mpi.Sendrecv", (note_send(out_count, out_type, to, out_tag, comm),
                            note_receive(PMPI_Sendrecv(out, out_count, out_type, to, out_tag, in,
                                                       in_count, in_type, from, in_tag, comm, kept),
                                         comm, kept)));
}

int MPI_Sendrecv_replace(IN, int to, int out_tag, int from, int in_tag, MPI_Comm comm,
                         MPI_Status *status)
{
    MPI_Status own, *kept = status == MPI_STATUS_IGNORE ? &own : status;
    TRACED("mpi.Sendrecv", (note_send(in_count, in_type, to, out_tag, comm),
                            note_receive(PMPI_Sendrecv_replace(in, in_count, in_type, to, out_tag,
                                                               from, in_tag, comm, kept),
                                         comm, kept)));
}

int MPI_Irecv(IN, int from, int tag, MPI_Comm comm, MPI_Request *request)
{
    TRACED("mpi.Irecv", note_request(PMPI_Irecv(in, in_count, in_type, from, tag, comm, request),
                                     REQUEST_RECEIVE, request, in_count, in_type, from, tag, comm));
}

int MPI_Recv_init(IN, int from, int tag, MPI_Comm comm, MPI_Request *request)
{
    return note_request(PMPI_Recv_init(in, in_count, in_type, from, tag, comm, request),
                        REQUEST_PERSISTENT_RECEIVE, request, in_count, in_type, from, tag, comm);
}

int MPI_Start(MPI_Request *request)
{
    TRACED("mpi.Start", (note_started(1, request), PMPI_Start(request)));
}

int MPI_Startall(int count, MPI_Request requests[])
{
    TRACED("mpi.Startall", (note_started(count, requests), PMPI_Startall(count, requests)));
}

int MPI_Probe(int from, int tag, MPI_Comm comm, MPI_Status *status)
{
    TRACED("mpi.Probe", PMPI_Probe(from, tag, comm, status));
}

/* These two take the message, which a later call only copies. */

int MPI_Mprobe(int from, int tag, MPI_Comm comm, MPI_Message *message, MPI_Status *status)
{
    MPI_Status own, *kept = status == MPI_STATUS_IGNORE ? &own : status;
    TRACED("mpi.Mprobe", note_receive(PMPI_Mprobe(from, tag, comm, message, kept), comm, kept));
}

int MPI_Improbe(int from, int tag, MPI_Comm comm, int *is_found, MPI_Message *message,
                MPI_Status *status)
{
    MPI_Status own, *kept = status == MPI_STATUS_IGNORE ? &own : status;
    int result = PMPI_Improbe(from, tag, comm, is_found, message, kept);
    return result == MPI_SUCCESS && *is_found ? note_receive(result, comm, kept) : result;
}

int MPI_Request_free(MPI_Request *request)
{
    if (request)
        note_freed(*request);
    return PMPI_Request_free(request);
}

int MPI_Wait(MPI_Request *request, MPI_Status *status)
{
    struct completion c = before_completion(1, request, status);
    TRACED("mpi.Wait", after_completion(c, PMPI_Wait(request, c.statuses), &(int){1}, NULL));
}

int MPI_Waitall(int count, MPI_Request requests[], MPI_Status *statuses)
{
    struct completion c = before_completion(count, requests, statuses);
    TRACED("mpi.Waitall",
           after_completion(c, PMPI_Waitall(count, requests, c.statuses), &count, NULL));
}

int MPI_Waitany(int count, MPI_Request requests[], int *index, MPI_Status *status)
{
    struct completion c = before_completion(count, requests, status);
    TRACED("mpi.Waitany",
           after_completion(c, PMPI_Waitany(count, requests, index, c.statuses), &(int){1}, index));
}

int MPI_Waitsome(int count, MPI_Request requests[], int *done, int indexes[], MPI_Status statuses[])
{
    struct completion c = before_completion(count, requests, statuses);
    TRACED("mpi.Waitsome",
           after_completion(c, PMPI_Waitsome(count, requests, done, indexes, c.statuses), done,
                            indexes));
}

/* Tests are called in tight loops, so they have no spans. */

int MPI_Test(MPI_Request *request, int *is_done, MPI_Status *status)
{
    struct completion c = before_completion(1, request, status);
    int result = PMPI_Test(request, is_done, c.statuses);
    return after_completion(c, result, &(int){is_done && *is_done}, NULL);
}

int MPI_Testall(int count, MPI_Request requests[], int *is_done, MPI_Status statuses[])
{
    struct completion c = before_completion(count, requests, statuses);
    int result = PMPI_Testall(count, requests, is_done, c.statuses);
    return after_completion(c, result, &(int){is_done && *is_done ? count : 0}, NULL);
}

int MPI_Testany(int count, MPI_Request requests[], int *index, int *is_done, MPI_Status *status)
{
    struct completion c = before_completion(count, requests, status);
    int result = PMPI_Testany(count, requests, index, is_done, c.statuses);
    return after_completion(c, result, &(int){1}, index);
}

int MPI_Testsome(int count, MPI_Request requests[], int *done, int indexes[], MPI_Status statuses[])
{
    struct completion c = before_completion(count, requests, statuses);
    return after_completion(c, PMPI_Testsome(count, requests, done, indexes, c.statuses), done,
                            indexes);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses) */
