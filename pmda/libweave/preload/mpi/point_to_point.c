/* The calls that send, receive, probe and wait, through MPI's profiling interface. */
#include "pmda/libweave/preload/mpi/spans.h"

#define TO int to, int tag, MPI_Comm comm
#define FROM int from, int tag, MPI_Comm comm
#define NOTE_SEND note_send(out_count, out_type, to, tag, comm)
#define KEEP_STATUS MPI_Status own = {0}, *kept = status == MPI_STATUS_IGNORE ? &own : status

#define SENDS(blocking, nonblocking) \
    int MPI_##blocking(OUT, TO) \
    { \
        TRACED(blocking, (NOTE_SEND, PMPI_##blocking(OUT_NAMES, to, tag, comm))); \
    } \
    int MPI_##nonblocking(OUT, TO, MPI_Request *request) \
    { \
        struct mpi_message message; \
        TRACED(nonblocking, \
               (message = NOTE_SEND, \
                note_send_request(PMPI_##nonblocking(OUT_NAMES, to, tag, comm, request), request, \
                                  message))); \
    } \
    int MPI_##blocking##_init(OUT, TO, MPI_Request *request) \
    { \
        return note_persistent_request(PMPI_##blocking##_init(OUT_NAMES, to, tag, comm, request), \
                                       request, true, out_count, out_type, to, tag, comm); \
    }

/* `call` is a blocking receive that fills in `kept`. */
#define RECEIVE(function, from_tag, call) \
    KEEP_STATUS; \
    struct mpi_receive *receive = note_posted(from, from_tag, comm); \
    TRACED(function, note_received(call, receive, kept))

#define WAIT(function, count, requests, statuses, arguments, done, indexes) \
    struct mpi_completion c = before_completion(count, requests, statuses); \
    TRACED(function, after_completion(c, PMPI_##function arguments, done, indexes))

/* `done` is evaluated after the call. */
#define TEST(function, count, requests, statuses, arguments, done, indexes) \
    poll_begin(); \
    struct mpi_completion c = before_completion(count, requests, statuses); \
    int result = PMPI_##function arguments, finished = (done); \
    weave_span_t span = poll_end(finished > 0, &c.start); \
    weave_end(span, after_completion(c, result, &finished, indexes)); \
    return result

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses) */

SENDS(Send, Isend)
SENDS(Ssend, Issend)
SENDS(Bsend, Ibsend)
SENDS(Rsend, Irsend)

int MPI_Recv(IN, FROM, MPI_Status *status)
{
    RECEIVE(Recv, tag, PMPI_Recv(IN_NAMES, from, tag, comm, kept));
}

int MPI_Sendrecv(OUT, int to, int tag, IN, int from, int in_tag, MPI_Comm comm, MPI_Status *status)
{
    RECEIVE(Sendrecv, in_tag,
            (NOTE_SEND, PMPI_Sendrecv(OUT_NAMES, to, tag, IN_NAMES, from, in_tag, comm, kept)));
}

int MPI_Sendrecv_replace(IN, int to, int tag, int from, int in_tag, MPI_Comm comm,
                         MPI_Status *status)
{
    RECEIVE(Sendrecv, in_tag,
            (note_send(in_count, in_type, to, tag, comm),
             PMPI_Sendrecv_replace(IN_NAMES, to, tag, from, in_tag, comm, kept)));
}

int MPI_Irecv(IN, FROM, MPI_Request *request)
{
    struct mpi_receive *receive = note_posted(from, tag, comm);

    TRACED(Irecv,
           note_receive_request(PMPI_Irecv(IN_NAMES, from, tag, comm, request), request, receive));
}

int MPI_Recv_init(IN, FROM, MPI_Request *request)
{
    return note_persistent_request(PMPI_Recv_init(IN_NAMES, from, tag, comm, request), request,
                                   false, in_count, in_type, from, tag, comm);
}

int MPI_Start(MPI_Request *request)
{
    TRACED(Start, (note_started(1, request), PMPI_Start(request)));
}

int MPI_Startall(int count, MPI_Request requests[])
{
    TRACED(Startall, (note_started(count, requests), PMPI_Startall(count, requests)));
}

int MPI_Cancel(MPI_Request *request)
{
    note_cancelled(request);
    return PMPI_Cancel(request);
}

int MPI_Request_free(MPI_Request *request)
{
    note_freed(request);
    return PMPI_Request_free(request);
}

int MPI_Probe(FROM, MPI_Status *status)
{
    KEEP_STATUS;
    TRACED(Probe, note_probed(PMPI_Probe(from, tag, comm, kept), comm, kept));
}

int MPI_Iprobe(FROM, int *is_found, MPI_Status *status)
{
    KEEP_STATUS;
    poll_begin();
    int result = PMPI_Iprobe(from, tag, comm, is_found, kept);
    weave_span_t span = poll_end(result == MPI_SUCCESS && *is_found, &(int64_t){0});

    weave_end(span, span.id ? note_probed(result, comm, kept) : result);
    return result;
}

/* These two take the message, which MPI_Mrecv() only copies. */

int MPI_Mprobe(FROM, MPI_Message *message, MPI_Status *status)
{
    RECEIVE(Mprobe, tag, PMPI_Mprobe(from, tag, comm, message, kept));
}

int MPI_Improbe(FROM, int *is_found, MPI_Message *message, MPI_Status *status)
{
    KEEP_STATUS;
    poll_begin();
    int result = PMPI_Improbe(from, tag, comm, is_found, message, kept);
    bool has_found = result == MPI_SUCCESS && *is_found;
    weave_span_t span = poll_end(has_found, &(int64_t){0});

    if (has_found)
        note_received(result, note_posted(from, tag, comm), kept);
    weave_end(span, result);
    return result;
}

int MPI_Mrecv(IN, MPI_Message *message, MPI_Status *status)
{
    TRACED(Mrecv, PMPI_Mrecv(IN_NAMES, message, status));
}

int MPI_Wait(MPI_Request *request, MPI_Status *status)
{
    WAIT(Wait, 1, request, status, (request, c.statuses), &(int){1}, NULL);
}

int MPI_Waitall(int count, MPI_Request requests[], MPI_Status *statuses)
{
    WAIT(Waitall, count, requests, statuses, (count, requests, c.statuses), &count, NULL);
}

int MPI_Waitany(int count, MPI_Request requests[], int *index, MPI_Status *status)
{
    WAIT(Waitany, count, requests, status, (count, requests, index, c.statuses), &(int){1}, index);
}

int MPI_Waitsome(int count, MPI_Request requests[], int *done, int indexes[], MPI_Status statuses[])
{
    WAIT(Waitsome, count, requests, statuses, (count, requests, done, indexes, c.statuses), done,
         indexes);
}

int MPI_Test(MPI_Request *request, int *is_done, MPI_Status *status)
{
    TEST(Test, 1, request, status, (request, is_done, c.statuses), is_done && *is_done, NULL);
}

int MPI_Testall(int count, MPI_Request requests[], int *is_done, MPI_Status statuses[])
{
    TEST(Testall, count, requests, statuses, (count, requests, is_done, c.statuses),
         result != MPI_SUCCESS || *is_done ? count : 0, NULL);
}

int MPI_Testany(int count, MPI_Request requests[], int *index, int *is_done, MPI_Status *status)
{
    TEST(Testany, count, requests, status, (count, requests, index, is_done, c.statuses),
         is_done && *is_done, index);
}

int MPI_Testsome(int count, MPI_Request requests[], int *done, int indexes[], MPI_Status statuses[])
{
    TEST(Testsome, count, requests, statuses, (count, requests, done, indexes, c.statuses),
         done ? *done : 0, indexes);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses) */
