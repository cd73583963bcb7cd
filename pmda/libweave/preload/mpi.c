/*
 * A span for each MPI call, through the profiling interface, and a point for each side of each
 * message. MPI keeps the messages of one sender, receiver, communicator and tag in order, so both
 * sides arrive at the same key by counting, and nothing is added to what is sent.
 */
#include "pmda/libweave/weave.h"

#include <inttypes.h>
#include <mpi.h>
#include <pthread.h>
#include <search.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    KEY_SIZE = 96,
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
static int own_rank, members_key = MPI_KEYVAL_INVALID;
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

static int start(int result)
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

static void note_send(int count, MPI_Datatype type, int to, int tag, MPI_Comm comm)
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

static void note_receive(const struct members *members, const MPI_Status *status)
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

static int compare_posted(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(MPI_Request));
}

/* Takes a receive off the list, and notes it if `status` says how it went. */
static void complete(MPI_Request request, const MPI_Status *status)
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
        note_receive(posted->members, status);
    release(posted->members);
    free(posted);
}

static void post(MPI_Request request, MPI_Comm comm)
{
    complete(request, NULL); /* an earlier use of the handle, which ended unseen */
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

/* A call that completes requests clears their handles, and may not have been asked for statuses. */
struct completion {
    MPI_Request *requests;
    MPI_Status *statuses;
    void *memory;
};

static struct completion before_completion(int count, const MPI_Request *requests,
                                           MPI_Status *statuses)
{
    MPI_Status *own = NULL;
    if (count > 0 && requests && __atomic_load_n(&receives, __ATOMIC_RELAXED))
        own = malloc(count * (sizeof *own + sizeof *requests));
    if (!own)
        return (struct completion){.statuses = statuses};
    return (struct completion){memcpy(own + count, requests, count * sizeof *requests),
                               statuses == MPI_STATUSES_IGNORE ? own : statuses, own};
}

/* `done` requests have completed: those at `indexes`, or else the first ones. */
static int after_completion(struct completion completion, int result, const int *done,
                            const int *indexes)
{
    for (int i = 0; completion.memory && result == MPI_SUCCESS && i < *done; i++)
        if (!indexes || indexes[i] != MPI_UNDEFINED)
            complete(completion.requests[indexes ? indexes[i] : i], &completion.statuses[i]);
    free(completion.memory);
    return result;
}

/* The span is named after the function: MPI_Send is mpi.Send. */
#define TRACED(name, expression, ...) \
    weave_span_t span = weave_begin(name, WEAVE_INT("rank", own_rank), ##__VA_ARGS__); \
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

/* Every member's span of one collective call has the same key. */
#define COLLECT(function, name, parameters, arguments) \
    int MPI_##function parameters \
    { \
        const struct members *members = members_of(comm); \
        struct channel call = { \
            members ? members->group : 0, COLLECTIVE, COLLECTIVE, COLLECTIVE, false, 0}; \
        char key[KEY_SIZE]; \
        call = next_on(call); \
        TRACED(name, PMPI_##function arguments, WEAVE_STR("collective", key_of(call, key))); \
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
    int result = start(PMPI_Init(argc, argv));
    weave_end(span, result, WEAVE_INT("rank", own_rank));
    return result;
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    weave_span_t span = weave_begin("mpi.Init");
    int result = start(PMPI_Init_thread(argc, argv, required, provided));
    weave_end(span, result, WEAVE_INT("rank", own_rank));
    return result;
}

int MPI_Finalize(void)
{
    TRACED("mpi.Finalize", PMPI_Finalize());
}

static int received(int result, MPI_Comm comm, const MPI_Status *status)
{
    if (result == MPI_SUCCESS)
        note_receive(members_of(comm), status);
    return result;
}

int MPI_Recv(IN, int from, int tag, MPI_Comm comm, MPI_Status *status)
{
    MPI_Status own, *kept = status == MPI_STATUS_IGNORE ? &own : status;
    TRACED("mpi.Recv",
           received(PMPI_Recv(in, in_count, in_type, from, tag, comm, kept), comm, kept));
}

int MPI_Sendrecv(OUT, int to, int out_tag, IN, int from, int in_tag, MPI_Comm comm,
                 MPI_Status *status)
{
    MPI_Status own, *kept = status == MPI_STATUS_IGNORE ? &own : status;
    TRACED("mpi.Sendrecv", (note_send(out_count, out_type, to, out_tag, comm),
                            received(PMPI_Sendrecv(out, out_count, out_type, to, out_tag, in,
                                                   in_count, in_type, from, in_tag, comm, kept),
                                     comm, kept)));
}

int MPI_Sendrecv_replace(IN, int to, int out_tag, int from, int in_tag, MPI_Comm comm,
                         MPI_Status *status)
{
    MPI_Status own, *kept = status == MPI_STATUS_IGNORE ? &own : status;
    TRACED("mpi.Sendrecv", (note_send(in_count, in_type, to, out_tag, comm),
                            received(PMPI_Sendrecv_replace(in, in_count, in_type, to, out_tag, from,
                                                           in_tag, comm, kept),
                                     comm, kept)));
}

int MPI_Irecv(IN, int from, int tag, MPI_Comm comm, MPI_Request *request)
{
    weave_span_t span = weave_begin("mpi.Irecv", WEAVE_INT("rank", own_rank));
    int result = PMPI_Irecv(in, in_count, in_type, from, tag, comm, request);
    if (result == MPI_SUCCESS)
        post(*request, comm);
    weave_end(span, result);
    return result;
}

int MPI_Request_free(MPI_Request *request)
{
    if (request)
        complete(*request, NULL);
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
    return after_completion(c, result, &(int){result == MPI_SUCCESS && *is_done}, NULL);
}

int MPI_Testall(int count, MPI_Request requests[], int *is_done, MPI_Status statuses[])
{
    struct completion c = before_completion(count, requests, statuses);
    int result = PMPI_Testall(count, requests, is_done, c.statuses);
    return after_completion(c, result, &(int){result == MPI_SUCCESS && *is_done ? count : 0}, NULL);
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
