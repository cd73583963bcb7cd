/*
 * Marks each side of each message. MPI gives the messages of one sender, receiver, communicator and
 * tag to the receives in the order of their posting, so both sides arrive at the same key by
 * counting, and nothing is added to what is sent. Call all of these under mpi_mutex.
 */
#pragma once

#include "pmda/libweave/preload/mpi/members.h"

struct mpi_message {
    uint64_t members, number; /* the latter is 0 for no message */
    int from, to, tag;
};

/* Fills in and returns `key`. */
const char *mpi_message_key(struct mpi_message message, char key[KEY_SIZE]);

struct mpi_message message_send(struct mpi_members *members, int to, int tag, int64_t bytes);

/* The message that a probe has found, and that a later receive will take. */
struct mpi_message message_probed(struct mpi_members *members, const MPI_Status *status);

/* `peer` and `tag` may be wildcards. NULL if there is no memory; the functions below allow that. */
struct mpi_receive *receive_post(struct mpi_members *members, int peer, int tag);
/* It may end without a message. */
void receive_cancel(struct mpi_receive *receive);

/* Each of these gives the receive up. The second is for one whose end will not be seen. */
void receive_complete(struct mpi_receive *receive, int result, const MPI_Status *status);
void receive_abandon(struct mpi_receive *receive);

/* Marks the messages that are still waiting for their numbers, by a guess. */
void receives_finish(void);
