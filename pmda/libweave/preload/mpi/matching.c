#include "pmda/libweave/preload/mpi/matching.h"

#include "pmda/libweave/weave.h"

#include <inttypes.h>
#include <pthread.h>
#include <search.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <dlfcn.h>

enum {
    /* In place of a tag. */
    COLLECTIVE = -1,
    CREATION = -2
};

struct mpi_channel {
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

struct mpi_request {
    struct mpi_request *later, *earlier; /* for insque(): while it is posted and has no number */
    MPI_Request handle;
    enum request_kind kind;
    struct members *members;
    int peer, tag; /* as the program gave them */
    int64_t bytes;
    bool is_active, is_freed;
    const MPI_Status *message; /* while its completion is being noted */
    uint64_t number;           /* of its message in the channel, or 0 */
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
/* These three are under the mutex. */
static void *channels, *requests; /* for tsearch() */
static struct mpi_request posted = {.later = &posted, .earlier = &posted};
static int world_rank = -1;
static int members_key = MPI_KEYVAL_INVALID;
static uint64_t job;
/* Another thread, or Fortran code that the wrapper does not see, may free a request at any time. */
static bool may_ask_requests;

static uint64_t hash_more(uint64_t hash, uint64_t value)
{
    hash = (hash + value + 1) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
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

static void start_matching(void)
{
    int level, rank;

    PMPI_Query_thread(&level);
    may_ask_requests = level != MPI_THREAD_MULTIPLE && !dlsym(RTLD_DEFAULT, "mpi_wait_");
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, forget_members, &members_key, NULL);
    /* What all the ranks of one job share, under a launcher with PMIx. */
    for (const char *name = getenv("PMIX_NAMESPACE"); name && *name; name++)
        job = hash_more(job, *name);
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    __atomic_store_n(&world_rank, rank, __ATOMIC_RELEASE);
}

/* A Fortran main program starts MPI without passing through the wrapper. */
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
    if (own_rank() < 0 || comm == MPI_COMM_NULL)
        return NULL;
    pthread_mutex_lock(&mutex);
    if (PMPI_Comm_get_attr(comm, members_key, &members, &is_known) == MPI_SUCCESS && !is_known)
        members = describe(comm);
    pthread_mutex_unlock(&mutex);
    return members;
}

static int compare_channels(const void *a, const void *b)
{
    return memcmp(a, b, offsetof(struct mpi_channel, count));
}

/* Under the mutex. Counts whether markers are on or off, so that the two sides stay in step. */
static struct mpi_channel next_on(struct mpi_channel wanted)
{
    struct mpi_channel **found = tfind(&wanted, &channels, compare_channels), *made;
    if (!found && (made = malloc(sizeof *made))) {
        *made = wanted;
        if (!(found = tsearch(made, &channels, compare_channels)))
            free(made);
    }
    if (found)
        wanted.count = ++(*found)->count;
    return wanted;
}

static struct mpi_channel lock_next_on(struct mpi_channel wanted)
{
    pthread_mutex_lock(&mutex);
    wanted = next_on(wanted);
    pthread_mutex_unlock(&mutex);
    return wanted;
}

static const char *key_of(struct mpi_channel channel, char key[KEY_SIZE])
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
    struct mpi_channel call = {
        members ? members->group : 0, COLLECTIVE, COLLECTIVE, COLLECTIVE, false, 0};
    return key_of(lock_next_on(call), key);
}

int note_created(int result, const MPI_Comm *comm)
{
    struct members *members = result == MPI_SUCCESS ? members_of(*comm) : NULL;

    if (members)
        members->group = hash_more(
            members->group,
            lock_next_on((struct mpi_channel){.group = members->group, .tag = CREATION}).count);
    return result;
}

static void mark_send(const struct members *members, int to, int tag, int64_t bytes)
{
    if (!members || to < 0 || to >= members->count)
        return;
    char key[KEY_SIZE];
    struct mpi_channel channel = lock_next_on(
        (struct mpi_channel){members->group, world_rank, members->ranks[to], tag, false, 0});
    weave_send("mpi.sent", key_of(channel, key), WEAVE_INT("rank", world_rank),
               WEAVE_INT("peer", channel.to), WEAVE_INT("tag", tag), WEAVE_INT("bytes", bytes));
}

void note_send(int count, MPI_Datatype type, int to, int tag, MPI_Comm comm)
{
    mark_send(members_of(comm), to, tag, bytes_in(count, type));
}

/* Receives */

static void unpost(struct mpi_request *request)
{
    if (request->later)
        remque(request);
    request->later = NULL;
}

static void free_request(struct mpi_request *request)
{
    unpost(request);
    release(request->members);
    free(request);
}

/* Whether a receive that was posted before the one that got this message has got one like it. If
 * it could have taken this one, it had been matched by then. */
static bool got_same_kind(const struct mpi_request *request, const MPI_Status *message)
{
    MPI_Status own;
    int is_done = false;

    if ((request->peer != MPI_ANY_SOURCE && request->peer != message->MPI_SOURCE) ||
        (request->tag != MPI_ANY_TAG && request->tag != message->MPI_TAG))
        return false;
    if (request->peer != MPI_ANY_SOURCE && request->tag != MPI_ANY_TAG)
        return true;
    if (request->message)
        own = *request->message;
    else if (!may_ask_requests || PMPI_Request_get_status(request->handle, &is_done, &own) ||
             !is_done)
        return false;
    return own.MPI_SOURCE == message->MPI_SOURCE && own.MPI_TAG == message->MPI_TAG;
}

/* Numbers a message, after those that earlier receives took. `request` is NULL for the latest. */
static struct mpi_channel number_received(const struct members *members,
                                          const struct mpi_request *request,
                                          const MPI_Status *status)
{
    struct mpi_channel channel = {.group = members->group,
                                  .from = members->ranks[status->MPI_SOURCE],
                                  .to = world_rank,
                                  .tag = status->MPI_TAG,
                                  .is_receiving = true,
                                  .count = request ? request->number : 0};

    if (channel.count)
        return channel;
    for (struct mpi_request *other = posted.later, *next; other != &posted && other != request;
         other = next) {
        next = other->later;
        if (other->members != members || !got_same_kind(other, status))
            continue;
        other->number = next_on(channel).count;
        (other->is_freed ? free_request : unpost)(other);
    }
    return next_on(channel);
}

/* A message that was too long for its receive has been taken all the same. */
static bool took_message(int result, const struct members *members, const MPI_Status *status)
{
    int is_cancelled = false;

    if (result != MPI_SUCCESS)
        PMPI_Error_class(result, &result);
    return members && (result == MPI_SUCCESS || result == MPI_ERR_TRUNCATE) &&
           status->MPI_SOURCE >= 0 && status->MPI_SOURCE < members->count &&
           PMPI_Test_cancelled(status, &is_cancelled) == MPI_SUCCESS && !is_cancelled;
}

/* Under the mutex. */
static void mark_receive(const struct members *members, const struct mpi_request *request,
                         const MPI_Status *status)
{
    char key[KEY_SIZE];
    int bytes = 0;
    struct mpi_channel channel = number_received(members, request, status);

    PMPI_Get_count(status, MPI_BYTE, &bytes);
    weave_receive("mpi.received", key_of(channel, key), WEAVE_INT("rank", world_rank),
                  WEAVE_INT("peer", channel.from), WEAVE_INT("tag", channel.tag),
                  WEAVE_INT("bytes", bytes));
}

int note_receive(int result, MPI_Comm comm, const MPI_Status *status)
{
    const struct members *members = members_of(comm);

    if (took_message(result, members, status)) {
        pthread_mutex_lock(&mutex);
        mark_receive(members, NULL, status);
        pthread_mutex_unlock(&mutex);
    }
    return result;
}

/* Requests */

static int compare_requests(const void *a, const void *b)
{
    const struct mpi_request *first = a, *second = b;

    return memcmp(&first->handle, &second->handle, sizeof(MPI_Request));
}

/* Under the mutex. */
static struct mpi_request *find_request(MPI_Request handle)
{
    struct mpi_request **found =
        tfind(&(struct mpi_request){.handle = handle}, &requests, compare_requests);

    return found ? *found : NULL;
}

/* Under the mutex. */
static void post(struct mpi_request *request)
{
    unpost(request);
    request->is_active = true;
    request->number = 0;
    insque(request, posted.earlier);
}

void note_freed(MPI_Request handle)
{
    pthread_mutex_lock(&mutex);
    struct mpi_request *request = find_request(handle);
    if (request) {
        tdelete(request, &requests, compare_requests);
        /* A receive that is still posted takes a message, which a later one must count. */
        request->is_freed = true;
        if (!request->later || request->peer < 0 || request->tag < 0)
            free_request(request);
    }
    pthread_mutex_unlock(&mutex);
}

int note_request(int result, enum request_kind kind, const MPI_Request *handle, int count,
                 MPI_Datatype type, int peer, int tag, MPI_Comm comm)
{
    struct members *members =
        result == MPI_SUCCESS && peer != MPI_PROC_NULL ? members_of(comm) : NULL;
    struct mpi_request *request = members ? malloc(sizeof *request) : NULL;

    if (!request)
        return result;
    note_freed(*handle); /* an earlier use of the handle, which ended unseen */
    *request = (struct mpi_request){.handle = *handle,
                                    .kind = kind,
                                    .members = members,
                                    .peer = peer,
                                    .tag = tag,
                                    .bytes = bytes_in(count, type)};
    __atomic_add_fetch(&members->users, 1, __ATOMIC_RELAXED);
    pthread_mutex_lock(&mutex);
    if (!tsearch(request, &requests, compare_requests))
        free_request(request);
    else if (kind == REQUEST_RECEIVE)
        post(request);
    pthread_mutex_unlock(&mutex);
    return result;
}

void note_started(int count, const MPI_Request *handles)
{
    for (int i = 0; handles && i < count; i++) {
        pthread_mutex_lock(&mutex);
        struct mpi_request *request = find_request(handles[i]);
        if (request && request->kind == REQUEST_PERSISTENT_RECEIVE)
            post(request);
        pthread_mutex_unlock(&mutex);
        if (request && request->kind == REQUEST_PERSISTENT_SEND)
            mark_send(request->members, request->peer, request->tag, request->bytes);
    }
}

struct completion before_completion(int count, const MPI_Request *handles, MPI_Status *statuses)
{
    MPI_Status *own = NULL;
    if (count > 0 && handles && __atomic_load_n(&requests, __ATOMIC_RELAXED))
        own = malloc(count * (sizeof *own + sizeof(MPI_Request)));
    if (!own)
        return (struct completion){.statuses = statuses};
    return (struct completion){memcpy(own + count, handles, count * sizeof(MPI_Request)),
                               statuses == MPI_STATUSES_IGNORE ? own : statuses, own, count};
}

static void deactivate(struct mpi_request *request)
{
    unpost(request);
    request->is_active = false;
    request->message = NULL;
    if (request->kind == REQUEST_RECEIVE) {
        tdelete(request, &requests, compare_requests);
        free_request(request);
    }
}

/* The receive that a call has completed as its nth, or NULL. Under the mutex. */
static struct mpi_request *completed(const struct completion *completion, int *result, int nth,
                                     const int *indexes)
{
    int index = indexes ? indexes[nth] : nth;

    if (*result == MPI_ERR_IN_STATUS)
        *result = completion->statuses[nth].MPI_ERROR;
    if (index < 0 || index >= completion->count || *result == MPI_ERR_PENDING)
        return NULL;
    struct mpi_request *request = find_request(completion->requests[index]);
    return request && request->is_active ? request : NULL;
}

int after_completion(struct completion completion, int result, const int *done, const int *indexes)
{
    int class = MPI_SUCCESS;

    if (result != MPI_SUCCESS)
        PMPI_Error_class(result, &class);
    bool has_any = class == MPI_SUCCESS || class == MPI_ERR_IN_STATUS || class == MPI_ERR_TRUNCATE;
    int count = completion.memory && has_any ? *done : 0;

    /* Their handles are gone, so all get their messages before any is numbered. */
    for (int pass = 0; count > 0 && pass < 2; pass++) {
        pthread_mutex_lock(&mutex);
        for (int i = 0, own = class; i < count; i++, own = class) {
            struct mpi_request *request = completed(&completion, &own, i, indexes);
            const MPI_Status *status = &completion.statuses[i];

            if (!request)
                continue;
            if (pass == 0 && took_message(own, request->members, status)) {
                request->message = status;
                continue;
            }
            if (request->message)
                mark_receive(request->members, request, status);
            deactivate(request);
        }
        pthread_mutex_unlock(&mutex);
    }
    for (int i = 0; !has_any && i < completion.count; i++)
        note_freed(completion.requests[i]); /* which of them MPI has freed is not known */
    free(completion.memory);
    return result;
}
