/*
 * A message's number depends on what the receives that were posted earlier have taken, and one with
 * a wildcard tells that only by its status. So a receive that completes ahead of such a one is put
 * off, and marked later with its own time and parent.
 */
#include "pmda/libweave/preload/mpi/messages.h"

#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    PUT_OFF_MAX = 1024
};

struct mpi_receive {
    struct mpi_receive *later, *earlier; /* for insque(), until it has a number */
    struct mpi_members *members;
    int peer, tag;
    bool is_sure; /* that it gets a message, with this peer and tag */
    bool is_cancelling, is_abandoned, is_put_off;
    uint64_t number;
    int64_t posted, completed, bytes;
    char parent[WEAVE_TRACEPARENT_SIZE]; /* if it is put off */
};

static struct mpi_receive unnumbered = {.later = &unnumbered, .earlier = &unnumbered};
static size_t put_off_count;

const char *mpi_message_key(struct mpi_message message, char key[KEY_SIZE])
{
    snprintf(key, KEY_SIZE, "mpi:%" PRIx64 ":%d>%d:%d:%" PRIu64, message.members, message.from,
             message.to, message.tag, message.number);
    return key;
}

static uint64_t channel_of(int peer, int tag, bool is_receiving)
{
    return (uint64_t)is_receiving << 63 | (uint64_t)peer << 32 | (uint32_t)tag;
}

struct mpi_message message_send(struct mpi_members *members, int to, int tag, int64_t bytes)
{
    char key[KEY_SIZE];

    if (to < 0 || to >= members->count)
        return (struct mpi_message){0};
    struct mpi_message message = {members->id,
                                  members_count(members, channel_of(to, tag, false), 1), own_rank(),
                                  members->ranks[to], tag};
    weave_send("mpi.sent", mpi_message_key(message, key), WEAVE_INT("rank", message.from),
               WEAVE_INT("peer", message.to), WEAVE_INT("tag", tag), WEAVE_INT("bytes", bytes));
    return message;
}

static bool could_take(const struct mpi_receive *receive, const struct mpi_members *members,
                       int peer, int tag)
{
    return receive->members == members &&
           (receive->peer == peer || receive->peer == MPI_ANY_SOURCE) &&
           (receive->tag == tag || receive->tag == MPI_ANY_TAG);
}

static bool has_source(const struct mpi_members *members, const MPI_Status *status)
{
    return status->MPI_SOURCE >= 0 && status->MPI_SOURCE < members->count;
}

struct mpi_message message_probed(struct mpi_members *members, const MPI_Status *status)
{
    int peer = status->MPI_SOURCE, tag = status->MPI_TAG;

    if (!has_source(members, status))
        return (struct mpi_message){0};
    uint64_t number = members_count(members, channel_of(peer, tag, true), 0) + 1;
    for (struct mpi_receive *other = unnumbered.later; other != &unnumbered; other = other->later)
        number += other->is_sure && could_take(other, members, peer, tag);
    return (struct mpi_message){members->id, number, members->ranks[peer], own_rank(), tag};
}

struct mpi_receive *receive_post(struct mpi_members *members, int peer, int tag)
{
    struct mpi_receive *receive = malloc(sizeof *receive);

    if (!receive) {
        weave_lost_(1);
        return NULL;
    }
    *receive = (struct mpi_receive){.members = members_keep(members),
                                    .peer = peer,
                                    .tag = tag,
                                    .is_sure = peer != MPI_ANY_SOURCE && tag != MPI_ANY_TAG,
                                    .posted = weave_now_()};
    insque(receive, unnumbered.earlier);
    return receive;
}

void receive_cancel(struct mpi_receive *receive)
{
    if (!receive)
        return;
    receive->is_sure = false;
    receive->is_cancelling = true;
}

static void free_receive(struct mpi_receive *receive)
{
    if (!receive->number)
        remque(receive);
    members_release(receive->members);
    free(receive);
}

static void mark_and_free(struct mpi_receive *receive)
{
    char key[KEY_SIZE], own_parent[WEAVE_TRACEPARENT_SIZE];
    const char *current = NULL;
    struct mpi_message message = {receive->members->id, receive->number,
                                  receive->members->ranks[receive->peer], own_rank(), receive->tag};

    if (receive->is_put_off) {
        put_off_count--;
        current = weave_get_traceparent(own_parent);
        weave_set_traceparent(*receive->parent ? receive->parent : NULL);
    }
    weave_mark_at("mpi.received", receive->completed,
                  WEAVE_STR("receive", mpi_message_key(message, key)),
                  WEAVE_INT("rank", message.to), WEAVE_INT("peer", message.from),
                  WEAVE_INT("tag", message.tag), WEAVE_INT("bytes", receive->bytes),
                  WEAVE_INT("pending_ns", receive->completed - receive->posted));
    if (receive->is_put_off)
        weave_set_traceparent(current);
    free_receive(receive);
}

static bool is_behind_unsure(const struct mpi_receive *receive)
{
    for (struct mpi_receive *other = unnumbered.later; other != receive; other = other->later)
        if (!other->is_sure && could_take(other, receive->members, receive->peer, receive->tag))
            return true;
    return false;
}

static void give_number(struct mpi_receive *receive)
{
    remque(receive);
    receive->number =
        members_count(receive->members, channel_of(receive->peer, receive->tag, true), 1) ?: 1;
}

/* An earlier receive that could have taken this message had been matched by then. */
static void number_and_mark(struct mpi_receive *receive)
{
    for (struct mpi_receive *other = unnumbered.later, *next; other != receive; other = next) {
        next = other->later;
        if (!other->is_sure || !could_take(other, receive->members, receive->peer, receive->tag))
            continue;
        give_number(other);
        if (other->is_put_off)
            mark_and_free(other);
        else if (other->is_abandoned)
            free_receive(other);
    }
    give_number(receive);
    mark_and_free(receive);
}

static void mark_put_off(bool may_guess)
{
    for (struct mpi_receive *receive = unnumbered.later, *next;
         put_off_count > 0 && receive != &unnumbered; receive = next) {
        next = receive->later;
        if (receive->is_put_off && (may_guess || !is_behind_unsure(receive)))
            number_and_mark(receive);
    }
}

void receives_finish(void)
{
    mark_put_off(true);
}

/* A message that was too long for its receive has been taken all the same. MPICH's probes leave
 * it to chance whether a status says cancelled. */
static bool took_message(int result, const struct mpi_receive *receive, const MPI_Status *status)
{
    int is_cancelled = false;

    if (result != MPI_SUCCESS)
        PMPI_Error_class(result, &result);
    if (result != MPI_SUCCESS && result != MPI_ERR_TRUNCATE)
        return false;
    if (receive->is_cancelling)
        PMPI_Test_cancelled(status, &is_cancelled);
    return !is_cancelled && has_source(receive->members, status);
}

static void take_message(struct mpi_receive *receive, const MPI_Status *status)
{
    MPI_Count bytes = 0;

    PMPI_Get_elements_x(status, MPI_BYTE, &bytes);
    receive->peer = status->MPI_SOURCE;
    receive->tag = status->MPI_TAG;
    receive->is_sure = true;
    receive->completed = weave_now_();
    receive->bytes = bytes;
    if (receive->number) {
        mark_and_free(receive);
    } else if (!is_behind_unsure(receive)) {
        number_and_mark(receive);
    } else {
        receive->is_put_off = true;
        weave_get_traceparent(receive->parent);
        if (++put_off_count > PUT_OFF_MAX)
            mark_put_off(true);
    }
}

void receive_complete(struct mpi_receive *receive, int result, const MPI_Status *status)
{
    if (!receive)
        return;
    /* The last to be posted holds up no other. */
    bool may_hold_up = !receive->is_sure && receive->later != &unnumbered;

    if (took_message(result, receive, status))
        take_message(receive, status);
    else
        free_receive(receive);
    if (may_hold_up)
        mark_put_off(false);
}

void receive_abandon(struct mpi_receive *receive)
{
    if (!receive)
        return;
    /* It still takes a message, which a later receive must count. */
    receive->is_abandoned = true;
    if (!receive->is_sure || receive->number) {
        free_receive(receive);
        mark_put_off(false);
    }
}
