/*
 * Marks each side of each MPI message, and names collective calls. MPI keeps the messages of one
 * sender, receiver, communicator and tag in order, so both sides arrive at the same key by
 * counting, and nothing is added to what is sent. Any thread. Those that take an MPI call's
 * `result` return it, and do nothing if that is a failure.
 */
#pragma once

#include <mpi.h>

enum {
    KEY_SIZE = 96
};

extern int own_rank; /* in MPI_COMM_WORLD */

int note_init(int result);

/* Fills in and returns `key`, which is the same for every member. */
const char *next_collective(MPI_Comm comm, char key[KEY_SIZE]);

void note_send(int count, MPI_Datatype type, int to, int tag, MPI_Comm comm);
int note_receive(int result, MPI_Comm comm, const MPI_Status *status);

/* A receive that is under way. It is marked when it completes, if `status` says how it went. */
void note_posted(MPI_Request request, MPI_Comm comm);
void note_completed(MPI_Request request, const MPI_Status *status);

/* A call that completes requests clears their handles, and may not have been asked for statuses. */
struct completion {
    MPI_Request *requests;
    MPI_Status *statuses; /* to give to the call */
    void *memory;
};

struct completion before_completion(int count, const MPI_Request *requests, MPI_Status *statuses);
/* `done` requests have completed: those at `indexes`, or else the first ones. */
int after_completion(struct completion completion, int result, const int *done, const int *indexes);
