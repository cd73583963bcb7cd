#include "pmda/libweave/preload/mpi/matching.h"

#include "pmda/libweave/weave.h"

#include <inttypes.h>
#include <pthread.h>
#include <search.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    COLLECTIVE = -1 /* in place of ranks and a tag */
};

struct channel {
    uint64_t group;
    int32_t from, to, tag;
    int32_t is_receiving;
    uint64_t count; /* not part of its identity */
};

/* A communicator as every member sees it. Kept as its attribute, and by receives under way. */
struct members {
    uint64_t group; /* a hash of the job and the ranks */
    int users, count;
    int ranks[]; /* of its peers, in MPI_COMM_WORLD */
};

struct posted {
    MPI_Request request;
    struct members *members;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void *channels, *receives; /* for tsearch(), under the mutex */
int own_rank;
static int members_key = MPI_KEYVAL_INVALID;
static uint64_t job;

static uint64_t hash_more(uint64_t hash, uint64_t value)
{
    return (hash ^ value) * UINT64_C(0x100000001b3) + 1;
}

static void release(struct members *members)
{
    if (__atomic_sub_fetch(&members->users, 1, __ATOMIC_ACQ_REL) == 0)
        free(members);
}

static int forget_members(MPI_Comm comm, int key, void *members, void *unused)
{
    (void)comm, (void)key, (void)unused;
    release(members);
    return MPI_SUCCESS;
}

int note_init(int result)
{
    if (result != MPI_SUCCESS)
        return result;
    PMPI_Comm_rank(MPI_COMM_WORLD, &own_rank);
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, forget_members, &members_key, NULL);
    for (const char *name = getenv("PMIX_NAMESPACE"); name && *name; name++)
        job = hash_more(job, *name);
    return result;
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

static struct members *describe(MPI_Comm comm)
{
    int is_inter, count;
    MPI_Group local, remote;
    PMPI_Comm_test_inter(comm, &is_inter);
    (is_inter ? PMPI_Comm_remote_size : PMPI_Comm_size)(comm, &count);
    struct members *members = malloc(sizeof *members + count * sizeof *members->ranks);
    if (!members)
        return NULL;
    PMPI_Comm_group(comm, &local);
    *members = (struct members){.users = 1, .count = count};
    members->group = hash_group(local, is_inter ? NULL : members->ranks);
    if (is_inter) {
        PMPI_Comm_remote_group(comm, &remote);
        members->group += hash_group(remote, members->ranks);
    }
    PMPI_Comm_set_attr(comm, members_key, members);
    return members;
}

static struct members *members_of(MPI_Comm comm)
{
    struct members *members = NULL;
    int is_known = false;
    if (members_key == MPI_KEYVAL_INVALID || comm == MPI_COMM_NULL)
        return NULL;
    pthread_mutex_lock(&mutex);
    if (PMPI_Comm_get_attr(comm, members_key, &members, &is_known) == MPI_SUCCESS && !is_known)
        members = describe(comm);
    pthread_mutex_unlock(&mutex);
    return members;
}

static int compare_channels(const void *a, const void *b)
{
    return memcmp(a, b, offsetof(struct channel, count));
}

/* Counts whether markers are on or off, so that the two sides stay in step. */
static struct channel next_on(struct channel wanted)
{
    pthread_mutex_lock(&mutex);
    struct channel **found = tfind(&wanted, &channels, compare_channels), *made;
    if (!found && (made = malloc(sizeof *made))) {
        *made = wanted;
        if (!(found = tsearch(made, &channels, compare_channels)))
            free(made);
    }
    if (found)
        wanted.count = ++(*found)->count;
    pthread_mutex_unlock(&mutex);
    return wanted;
}

static const char *key_of(struct channel channel, char key[KEY_SIZE])
{
    if (channel.tag == COLLECTIVE)
        snprintf(key, KEY_SIZE, "mpi:%" PRIx64 ":%" PRIu64, channel.group, channel.count);
    else
        snprintf(key, KEY_SIZE, "mpi:%" PRIx64 ":%d>%d:%d:%" PRIu64, channel.group, channel.from,
                 channel.to, channel.tag, channel.count);
    return key;
}

static int64_t bytes_in(int count, MPI_Datatype type)
{
    int size = 0;
    if (type != MPI_DATATYPE_NULL)
        PMPI_Type_size(type, &size);
    return (int64_t)count * size;
}

const char *next_collective(MPI_Comm comm, char key[KEY_SIZE])
{
    const struct members *members = members_of(comm);
    struct channel call = {
        members ? members->group : 0, COLLECTIVE, COLLECTIVE, COLLECTIVE, false, 0};
    return key_of(next_on(call), key);
}

void note_send(int count, MPI_Datatype type, int to, int tag, MPI_Comm comm)
{
    const struct members *members = members_of(comm);
    if (!members || to < 0 || to >= members->count)
        return;
    char key[KEY_SIZE];
    struct channel channel =
        next_on((struct channel){members->group, own_rank, members->ranks[to], tag, false, 0});
    weave_send("mpi.sent", key_of(channel, key), WEAVE_INT("rank", own_rank),
               WEAVE_INT("peer", channel.to), WEAVE_INT("tag", tag),
               WEAVE_INT("bytes", bytes_in(count, type)));
}

static void mark_receive(const struct members *members, const MPI_Status *status)
{
    int from = status->MPI_SOURCE, is_cancelled = false, bytes = 0;
    if (!members || from < 0 || from >= members->count ||
        PMPI_Test_cancelled(status, &is_cancelled) != MPI_SUCCESS || is_cancelled)
        return;
    char key[KEY_SIZE];
    struct channel channel = next_on(
        (struct channel){members->group, members->ranks[from], own_rank, status->MPI_TAG, true, 0});
    PMPI_Get_count(status, MPI_BYTE, &bytes);
    weave_receive("mpi.received", key_of(channel, key), WEAVE_INT("rank", own_rank),
                  WEAVE_INT("peer", channel.from), WEAVE_INT("tag", channel.tag),
                  WEAVE_INT("bytes", bytes));
}

int note_receive(int result, MPI_Comm comm, const MPI_Status *status)
{
    if (result == MPI_SUCCESS)
        mark_receive(members_of(comm), status);
    return result;
}

static int compare_posted(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(MPI_Request));
}

void note_completed(MPI_Request request, const MPI_Status *status)
{
    pthread_mutex_lock(&mutex);
    struct posted **found = tfind(&request, &receives, compare_posted);
    struct posted *posted = found ? *found : NULL;
    if (posted)
        tdelete(posted, &receives, compare_posted);
    pthread_mutex_unlock(&mutex);
    if (!posted)
        return;
    if (status)
        mark_receive(posted->members, status);
    release(posted->members);
    free(posted);
}

void note_posted(MPI_Request request, MPI_Comm comm)
{
    note_completed(request, NULL); /* an earlier use of the handle, which ended unseen */
    struct members *members = members_of(comm);
    struct posted *posted = members ? malloc(sizeof *posted) : NULL;
    if (!posted)
        return;
    *posted = (struct posted){request, members};
    pthread_mutex_lock(&mutex);
    if (tsearch(posted, &receives, compare_posted))
        __atomic_add_fetch(&members->users, 1, __ATOMIC_RELAXED);
    else
        free(posted);
    pthread_mutex_unlock(&mutex);
}

struct completion before_completion(int count, const MPI_Request *requests, MPI_Status *statuses)
{
    MPI_Status *own = NULL;
    if (count > 0 && requests && __atomic_load_n(&receives, __ATOMIC_RELAXED))
        own = malloc(count * (sizeof *own + sizeof *requests));
    if (!own)
        return (struct completion){.statuses = statuses};
    return (struct completion){memcpy(own + count, requests, count * sizeof *requests),
                               statuses == MPI_STATUSES_IGNORE ? own : statuses, own};
}

int after_completion(struct completion completion, int result, const int *done, const int *indexes)
{
    for (int i = 0; completion.memory && result == MPI_SUCCESS && i < *done; i++)
        if (!indexes || indexes[i] != MPI_UNDEFINED)
            note_completed(completion.requests[indexes ? indexes[i] : i], &completion.statuses[i]);
    free(completion.memory);
    return result;
}
