#include "pmda/libweave/preload/mpi/members.h"

#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

struct mpi_count {
    uint64_t which, value;
};

pthread_mutex_t mpi_mutex = PTHREAD_MUTEX_INITIALIZER;
static int world_rank = -1;
static int members_key = MPI_KEYVAL_INVALID;
static uint64_t job;

static uint64_t hash_more(uint64_t hash, uint64_t value)
{
    hash = (hash + value + 1) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

struct mpi_members *members_keep(struct mpi_members *members)
{
    __atomic_add_fetch(&members->users, 1, __ATOMIC_RELAXED);
    return members;
}

void members_release(struct mpi_members *members)
{
    if (__atomic_sub_fetch(&members->users, 1, __ATOMIC_ACQ_REL) > 0)
        return;
    tdestroy(members->counts, free);
    free(members);
}

static int forget_members(MPI_Comm comm, int key, void *members, void *unused)
{
    (void)comm, (void)key, (void)unused;
    members_release(members);
    return MPI_SUCCESS;
}

static void start_matching(void)
{
    int rank;

    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, forget_members, &members_key, NULL);
    /* What all the ranks of one job share, under a launcher with PMIx. */
    for (const char *name = getenv("PMIX_NAMESPACE"); name && *name; name++)
        job = hash_more(job, *name);
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    __atomic_store_n(&world_rank, rank, __ATOMIC_RELEASE);
}

/* A program may have started MPI without passing through the wrapper. */
int own_rank(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int is_started = false, is_over = false;

    if (__atomic_load_n(&world_rank, __ATOMIC_ACQUIRE) < 0 && !PMPI_Initialized(&is_started) &&
        is_started && !PMPI_Finalized(&is_over) && !is_over)
        pthread_once(&once, start_matching);
    return __atomic_load_n(&world_rank, __ATOMIC_ACQUIRE);
}

/* Frees `group`. With `ranks`, also gives each member's rank in the world. */
static uint64_t hash_group(MPI_Group group, int *ranks)
{
    MPI_Group world;
    int count, rank;
    uint64_t hash = job;
    PMPI_Comm_group(MPI_COMM_WORLD, &world);
    PMPI_Group_size(group, &count);
    for (int i = 0; i < count; i++) {
        PMPI_Group_translate_ranks(group, 1, &i, world, &rank);
        hash = hash_more(hash, rank);
        if (ranks)
            ranks[i] = rank;
    }
    PMPI_Group_free(&world);
    PMPI_Group_free(&group);
    return hash;
}

static struct mpi_members *describe(MPI_Comm comm)
{
    int is_inter, count;
    MPI_Group local, remote;
    PMPI_Comm_test_inter(comm, &is_inter);
    (is_inter ? PMPI_Comm_remote_size : PMPI_Comm_size)(comm, &count);
    struct mpi_members *members = malloc(sizeof *members + count * sizeof *members->ranks);
    if (!members)
        return NULL;
    PMPI_Comm_group(comm, &local);
    *members = (struct mpi_members){.users = 1, .count = count};
    members->id = hash_group(local, is_inter ? NULL : members->ranks);
    if (is_inter) {
        PMPI_Comm_remote_group(comm, &remote);
        members->id += hash_group(remote, members->ranks);
    }
    PMPI_Comm_set_attr(comm, members_key, members);
    return members;
}

struct mpi_members *members_of(MPI_Comm comm)
{
    struct mpi_members *members = NULL;
    int is_known = false;
    if (own_rank() < 0 || comm == MPI_COMM_NULL)
        return NULL;
    pthread_mutex_lock(&mpi_mutex);
    if (PMPI_Comm_get_attr(comm, members_key, &members, &is_known) == MPI_SUCCESS && !is_known)
        members = describe(comm);
    pthread_mutex_unlock(&mpi_mutex);
    return members;
}

static int compare_counts(const void *left, const void *right)
{
    const struct mpi_count *a = left, *b = right;

    return (a->which > b->which) - (a->which < b->which);
}

uint64_t members_count(struct mpi_members *members, uint64_t which, int step)
{
    struct mpi_count wanted = {which, 0}, *made;
    struct mpi_count **found = tfind(&wanted, &members->counts, compare_counts);

    if (!found && (made = malloc(sizeof *made))) {
        *made = wanted;
        if (!(found = tsearch(made, &members->counts, compare_counts)))
            free(made);
    }
    return found ? (*found)->value += step : 0;
}

struct mpi_collective next_collective(MPI_Comm comm)
{
    struct mpi_members *members = members_of(comm);

    if (!members)
        return (struct mpi_collective){0};
    return (struct mpi_collective){members->id,
                                   __atomic_add_fetch(&members->collectives, 1, __ATOMIC_RELAXED)};
}

const char *collective_key(struct mpi_collective call, char key[KEY_SIZE])
{
    snprintf(key, KEY_SIZE, "mpi:%" PRIx64 ":%" PRIu64, call.members, call.number);
    return key;
}

int note_created(int result, struct mpi_collective call, const MPI_Comm *comm)
{
    static struct mpi_members made_apart; /* counts such communicators by their ranks */
    struct mpi_members *members = result == MPI_SUCCESS ? members_of(*comm) : NULL;

    if (!members)
        return result;
    pthread_mutex_lock(&mpi_mutex);
    members->id = hash_more(hash_more(members->id, call.members),
                            call.number ?: members_count(&made_apart, members->id, 1));
    pthread_mutex_unlock(&mpi_mutex);
    return result;
}
