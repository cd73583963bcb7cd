/*
 * Names communicators and collective calls, so that all members arrive at the same names without
 * exchanging anything. Any thread. In this folder, what takes an MPI call's `result` returns it.
 */
#pragma once

#include "pmda/libweave/api/wrappers.h"

#include <pthread.h>
#include <stdbool.h>

#pragma GCC visibility push(default)
#include <mpi.h>
#pragma GCC visibility pop

enum {
    KEY_SIZE = 96
};

/* A communicator as every member sees it. Kept as its attribute, and by requests under way. */
struct mpi_members {
    uint64_t id; /* a hash of the job, the ranks and the call that made it */
    uint64_t collectives;
    void *counts; /* for members_count() */
    int users, count;
    int ranks[]; /* of its peers, in MPI_COMM_WORLD */
};

/* Guards all that the files of this folder keep. */
extern pthread_mutex_t mpi_mutex;

/* In MPI_COMM_WORLD; -1 before MPI has started. */
int own_rank(void);

/* Takes the mutex. NULL for no communicator. */
struct mpi_members *members_of(MPI_Comm comm);
struct mpi_members *members_keep(struct mpi_members *members);
void members_release(struct mpi_members *members);

/* Under the mutex. Adds `step` to one of a communicator's counts, which start at 0, and returns it.
 * Counting goes on while markers are off, so that the members stay in step. */
uint64_t members_count(struct mpi_members *members, uint64_t which, int step);

struct mpi_collective {
    uint64_t members, number;
};

struct mpi_collective next_collective(MPI_Comm comm);
/* Fills in and returns `key`. */
const char *collective_key(struct mpi_collective call, char key[KEY_SIZE]);

/* Tells a new communicator from others with the same members, by the call that made it. That is all
 * zeros if it was not collective over one communicator. */
int note_created(int result, struct mpi_collective call, const MPI_Comm *comm);
