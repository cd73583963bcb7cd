#include "pmda/libweave/preload/mpi/requests.h"

#include <search.h>
#include <stdlib.h>

enum {
    SLOW_SEND = 20000 /* ns; a shorter wait for a send does not say which it was for */
};

struct mpi_request {
    MPI_Request handle;
    uint64_t serial;
    /* MPI may give a handle to another thread before its completion has been noted. */
    struct mpi_request *older;

    /* What is under way: at most one of these. */
    struct mpi_message sent;
    struct mpi_receive *receive;
    struct mpi_collective collective;
    MPI_Comm made;

    /* Of a persistent request. */
    struct mpi_members *members;
    bool is_send;
    int peer, tag;
    int64_t bytes;
};

static void *requests; /* for tsearch() */
static uint64_t last_serial;

static int64_t bytes_in(int count, MPI_Datatype type)
{
    MPI_Count size = 0;

    if (type != MPI_DATATYPE_NULL)
        PMPI_Type_size_x(type, &size);
    return count * (int64_t)size;
}

struct mpi_message note_send(int count, MPI_Datatype type, int to, int tag, MPI_Comm comm)
{
    struct mpi_members *members = members_of(comm);
    struct mpi_message message = {0};

    if (members) {
        int64_t bytes = bytes_in(count, type);
        pthread_mutex_lock(&mpi_mutex);
        message = message_send(members, to, tag, bytes);
        pthread_mutex_unlock(&mpi_mutex);
    }
    return message;
}

struct mpi_receive *note_posted(int from, int tag, MPI_Comm comm)
{
    struct mpi_members *members = from == MPI_PROC_NULL ? NULL : members_of(comm);

    pthread_mutex_lock(&mpi_mutex);
    struct mpi_receive *receive = members ? receive_post(members, from, tag) : NULL;
    pthread_mutex_unlock(&mpi_mutex);
    return receive;
}

int note_received(int result, struct mpi_receive *receive, const MPI_Status *status)
{
    pthread_mutex_lock(&mpi_mutex);
    receive_complete(receive, result, status);
    pthread_mutex_unlock(&mpi_mutex);
    return result;
}

static void mark_awaited(struct mpi_message message)
{
    char key[KEY_SIZE];

    if (message.number)
        weave_mark("mpi.awaited", WEAVE_STR("message", mpi_message_key(message, key)),
                   WEAVE_INT("rank", own_rank()));
}

int note_probed(int result, MPI_Comm comm, const MPI_Status *status)
{
    struct mpi_members *members = result == MPI_SUCCESS ? members_of(comm) : NULL;

    if (members) {
        pthread_mutex_lock(&mpi_mutex);
        mark_awaited(message_probed(members, status));
        pthread_mutex_unlock(&mpi_mutex);
    }
    return result;
}

/* The table of requests, under the mutex */

static int compare_requests(const void *a, const void *b)
{
    const struct mpi_request *first = a, *second = b;

    return memcmp(&first->handle, &second->handle, sizeof(MPI_Request));
}

static struct mpi_request **chain_of(MPI_Request handle)
{
    return tfind(&(struct mpi_request){.handle = handle}, &requests, compare_requests);
}

/* The request that had the handle when `serial` was the latest. */
static struct mpi_request *find_request(MPI_Request handle, uint64_t serial)
{
    struct mpi_request **chain = chain_of(handle), *request = chain ? *chain : NULL;

    while (request && request->serial > serial)
        request = request->older;
    return request;
}

static void free_request(struct mpi_request *request)
{
    struct mpi_request **link = chain_of(request->handle);

    if (*link == request && !request->older) {
        tdelete(request, &requests, compare_requests);
    } else {
        while (*link != request)
            link = &(*link)->older;
        *link = request->older;
    }
    receive_abandon(request->receive);
    if (request->members)
        members_release(request->members);
    free(request);
}

static int add_request(int result, const MPI_Request *handle, struct mpi_request model)
{
    struct mpi_request *request = result == MPI_SUCCESS ? malloc(sizeof *request) : NULL;
    struct mpi_request **chain = NULL;

    pthread_mutex_lock(&mpi_mutex);
    if (request) {
        *request = model;
        request->handle = *handle;
        request->serial = __atomic_add_fetch(&last_serial, 1, __ATOMIC_RELAXED);
        chain = tsearch(request, &requests, compare_requests);
    }
    if (!chain) {
        free(request);
        receive_cancel(model.receive);
        receive_abandon(model.receive);
    } else {
        request->older = *chain == request ? NULL : *chain;
        *chain = request;
        if (request->members)
            members_keep(request->members);
    }
    pthread_mutex_unlock(&mpi_mutex);
    return result;
}

int note_send_request(int result, const MPI_Request *handle, struct mpi_message message)
{
    return add_request(result, handle, (struct mpi_request){.sent = message});
}

int note_receive_request(int result, const MPI_Request *handle, struct mpi_receive *receive)
{
    return add_request(result, handle, (struct mpi_request){.receive = receive});
}

int note_collective_request(int result, const MPI_Request *handle, struct mpi_collective call,
                            const MPI_Comm *made)
{
    MPI_Comm comm = made && result == MPI_SUCCESS ? *made : MPI_COMM_NULL;

    return add_request(result, handle, (struct mpi_request){.collective = call, .made = comm});
}

int note_persistent_request(int result, const MPI_Request *handle, bool is_send, int count,
                            MPI_Datatype type, int peer, int tag, MPI_Comm comm)
{
    if (result != MPI_SUCCESS || peer == MPI_PROC_NULL)
        return result;
    return add_request(result, handle,
                       (struct mpi_request){.members = members_of(comm),
                                            .is_send = is_send,
                                            .peer = peer,
                                            .tag = tag,
                                            .bytes = bytes_in(count, type)});
}

static void visit_requests(int count, const MPI_Request *handles, uint64_t serial,
                           void (*visit)(struct mpi_request *))
{
    pthread_mutex_lock(&mpi_mutex);
    for (int i = 0; handles && i < count; i++) {
        struct mpi_request *request = find_request(handles[i], serial);
        if (request)
            visit(request);
    }
    pthread_mutex_unlock(&mpi_mutex);
}

static void start_request(struct mpi_request *request)
{
    if (request->members && request->is_send)
        request->sent = message_send(request->members, request->peer, request->tag, request->bytes);
    else if (request->members && !request->receive)
        request->receive = receive_post(request->members, request->peer, request->tag);
}

void note_started(int count, const MPI_Request *handles)
{
    visit_requests(count, handles, UINT64_MAX, start_request);
}

static void cancel_request(struct mpi_request *request)
{
    receive_cancel(request->receive);
}

void note_cancelled(const MPI_Request *handle)
{
    visit_requests(1, handle, UINT64_MAX, cancel_request);
}

void note_freed(const MPI_Request *handle)
{
    visit_requests(1, handle, UINT64_MAX, free_request);
}

/* Completion */

struct mpi_completion before_completion(int count, const MPI_Request *handles, MPI_Status *statuses)
{
    MPI_Status *own = NULL;

    if (count > 0 && handles && __atomic_load_n(&requests, __ATOMIC_RELAXED))
        own = malloc(count * (sizeof *own + sizeof(MPI_Request)));
    if (!own)
        return (struct mpi_completion){.statuses = statuses};
    return (struct mpi_completion){memcpy(own + count, handles, count * sizeof(MPI_Request)),
                                   statuses == MPI_STATUSES_IGNORE ? own : statuses,
                                   own,
                                   count,
                                   __atomic_load_n(&last_serial, __ATOMIC_RELAXED),
                                   weave_now_()};
}

static void complete(const struct mpi_completion *completion, int index, int result,
                     const MPI_Status *status, bool was_slow)
{
    struct mpi_request ended = {0};
    char key[KEY_SIZE];

    pthread_mutex_lock(&mpi_mutex);
    struct mpi_request *request = find_request(completion->requests[index], completion->serial);
    if (request) {
        ended = *request;
        receive_complete(request->receive, result, status);
        request->receive = NULL;
        request->sent.number = 0;
        if (!request->members)
            free_request(request);
    }
    pthread_mutex_unlock(&mpi_mutex);
    if (was_slow)
        mark_awaited(ended.sent);
    if (ended.collective.number) {
        weave_mark("mpi.awaited", WEAVE_STR("collective", collective_key(ended.collective, key)),
                   WEAVE_INT("rank", own_rank()));
        note_created(result, ended.collective, &ended.made);
    }
}

int after_completion(struct mpi_completion completion, int result, const int *done,
                     const int *indexes)
{
    int class = MPI_SUCCESS;

    if (!completion.memory)
        return result;
    if (result != MPI_SUCCESS)
        PMPI_Error_class(result, &class);
    bool has_any = class == MPI_SUCCESS || class == MPI_ERR_IN_STATUS || class == MPI_ERR_TRUNCATE;
    bool was_slow = has_any && *done > 0 && weave_now_() - completion.start >= SLOW_SEND;

    for (int i = 0; has_any && i < *done; i++) {
        const MPI_Status *status = &completion.statuses[i];
        int index = indexes ? indexes[i] : i;
        int own = class == MPI_ERR_IN_STATUS ? status->MPI_ERROR : class;

        if (index >= 0 && index < completion.count && own != MPI_ERR_PENDING)
            complete(&completion, index, own, status, was_slow);
    }
    if (!has_any) /* which of them MPI has freed is not known */
        visit_requests(completion.count, completion.requests, completion.serial, free_request);
    free(completion.memory);
    return result;
}
