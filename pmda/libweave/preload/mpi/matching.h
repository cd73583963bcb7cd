/*
 * Marks each side of each MPI message, and names collective calls. MPI gives the messages of one
 * sender, receiver, communicator and tag to the receives in the order of their posting, so both
 * sides arrive at the same key by counting, and nothing is added to what is sent. Any thread.
 * Those that take an MPI call's `result` return it.
 */
#pragma once

#pragma GCC visibility push(default)
#include <mpi.h>
#pragma GCC visibility pop

enum {
    KEY_SIZE = 96
};

/* In MPI_COMM_WORLD; -1 before MPI has started. */
int own_rank(void);

/* Tells a new communicator from earlier ones with the same members. */
int note_created(int result, const MPI_Comm *comm);

/* Fills in and returns `key`, which is the same for every member. */
const char *next_collective(MPI_Comm comm, char key[KEY_SIZE]);

void note_send(int count, MPI_Datatype type, int to, int tag, MPI_Comm comm);
int note_receive(int result, MPI_Comm comm, const MPI_Status *status);

enum request_kind {
    REQUEST_RECEIVE,
    REQUEST_PERSISTENT_RECEIVE,
    REQUEST_PERSISTENT_SEND
};

/* A receive is marked when it completes, and a persistent send whenever it starts. */
int note_request(int result, enum request_kind kind, const MPI_Request *handle, int count,
                 MPI_Datatype type, int peer, int tag, MPI_Comm comm);
void note_started(int count, const MPI_Request *handles);
void note_freed(MPI_Request handle);

/* A call that completes requests clears their handles, and may not have been asked for statuses. */
struct completion {
    MPI_Request *requests;
    MPI_Status *statuses; /* to give to the call */
    void *memory;
    int count;
};

struct completion before_completion(int count, const MPI_Request *handles, MPI_Status *statuses);
/* `done` requests have completed: those at `indexes`, or else the first ones. */
int after_completion(struct completion completion, int result, const int *done, const int *indexes);
