/* Follows sends, receives and collective calls from their start to their completion. Any thread. */
#pragma once

#include "pmda/libweave/preload/mpi/messages.h"

/* Before a send, so that no receive is marked ahead of it. */
struct mpi_message note_send(int count, MPI_Datatype type, int to, int tag, MPI_Comm comm);
/* Before a blocking receive. */
struct mpi_receive *note_posted(int from, int tag, MPI_Comm comm);
int note_received(int result, struct mpi_receive *receive, const MPI_Status *status);
int note_probed(int result, MPI_Comm comm, const MPI_Status *status);

/* Each after the call that made the request. `made` is the communicator that it makes, or NULL. */
int note_send_request(int result, const MPI_Request *handle, struct mpi_message message);
int note_receive_request(int result, const MPI_Request *handle, struct mpi_receive *receive);
int note_collective_request(int result, const MPI_Request *handle, struct mpi_collective call,
                            const MPI_Comm *made);
int note_persistent_request(int result, const MPI_Request *handle, bool is_send, int count,
                            MPI_Datatype type, int peer, int tag, MPI_Comm comm);

/* Each before its call. */
void note_started(int count, const MPI_Request *handles);
void note_cancelled(const MPI_Request *handle);
void note_freed(const MPI_Request *handle);

/* A call that completes requests clears their handles, and may not have been asked for statuses. */
struct mpi_completion {
    MPI_Request *requests;
    MPI_Status *statuses; /* to give to the call */
    void *memory;
    int count;
    uint64_t serial; /* of the latest request */
    int64_t start;
};

struct mpi_completion before_completion(int count, const MPI_Request *handles,
                                        MPI_Status *statuses);
/* `done` requests have completed: those at `indexes`, or else the first ones. */
int after_completion(struct mpi_completion completion, int result, const int *done,
                     const int *indexes);
