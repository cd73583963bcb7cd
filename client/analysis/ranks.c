/*
 * Each message and each collective call has a key. A rank arrives at a key when it sends, posts the
 * receive or enters the collective. A call that needs a key waited for the last other rank that
 * arrived during the call: whoever came later was not needed. So no rule of any one call is used,
 * and jobs that follow each other may have the same keys.
 */
#include "client/analysis/ranks.h"

#include "client/base/bisect.h"

enum call_kind {
    CALL_NONE,
    CALL_INIT,
    CALL_NONBLOCKING,
    CALL_BLOCKING,
};

struct rank_call {
    uint64_t id;
    int64_t start, end;
    int64_t awaited; /* when the last rank that it needed arrived; else its start */
    uint32_t span, thread;
    uint32_t culprit; /* the call in which that rank arrived, or NO_SPAN */
    enum call_kind kind;
    enum edge_kind edge;
};

struct key_use {
    uint64_t key;
    int64_t time; /* of an arrival */
    uint32_t call;
    enum edge_kind edge; /* of a need */
};

struct rank_thread {
    uint32_t process;
    /* For share_out_waits(). */
    uint32_t awaited; /* a thread, or NO_SPAN */
    int64_t waiters, since;
};

struct rank_analysis {
    const struct tree *tree;
    enum call_kind *kinds;    /* by name */
    struct table process_ids; /* numbered as `processes` */
    struct table thread_ids;  /* of struct rank_thread */
    struct table traffic;     /* a place in `sent`, by process and peer */
    struct ranks processes;
    ARRAY_OF(struct rank_call) calls;  /* in order of id */
    ARRAY_OF(struct key_use) arrivals; /* in order of key and time */
    ARRAY_OF(struct key_use) needs;
};

static enum call_kind kind_named(struct text name)
{
    if (!text_starts_with(name, TEXT("mpi.")))
        return CALL_NONE;
    if (text_equal(name, TEXT("mpi.Init")))
        return CALL_INIT;
    return (text_starts_with(name, TEXT("mpi.I")) && !text_starts_with(name, TEXT("mpi.Inter"))) ||
                   text_starts_with(name, TEXT("mpi.Start")) ||
                   text_equal(name, TEXT("mpi.Bsend")) || text_equal(name, TEXT("mpi.Comm_idup"))
               ? CALL_NONBLOCKING
               : CALL_BLOCKING;
}

/* False if the store has no event of MPI's. */
static bool classify_names(struct rank_analysis *work)
{
    const struct table *names = &work->tree->store->names;
    bool has_any = false;

    work->kinds = must_calloc(table_limit(names) + 1, sizeof *work->kinds);
    for (uint32_t i = 0; i < table_limit(names); i++)
        if (table_value(names, i))
            has_any |= (work->kinds[i] = kind_named(table_key(names, i))) != CALL_NONE;
    return has_any;
}

static struct rank_thread *thread_at(const struct rank_analysis *work, uint32_t thread)
{
    return table_value(&work->thread_ids, thread);
}

static uint32_t process_of(const struct rank_analysis *work, const struct rank_call *call)
{
    return thread_at(work, call->thread)->process;
}

static void add_call(struct rank_analysis *work, uint32_t span, enum call_kind kind)
{
    const struct tree_span *own = &work->tree->spans.items[span];
    const struct store_origin *origin = store_origin(work->tree->store, own->ref);
    const uint64_t process_id = process_key(origin), thread_id = thread_key(origin);
    struct field rank;
    bool is_new;
    uint32_t process = table_add(&work->process_ids, KEY_OF(process_id), &is_new);
    uint32_t thread = table_add(&work->thread_ids, KEY_OF(thread_id), NULL);

    if (is_new)
        *ARRAY_PUSH(work->processes) =
            (struct rank_times){.rank = -1, .pid = origin->pid, .host = origin->host};
    if (work->processes.items[process].rank < 0 &&
        fields_find(store_fields(work->tree->store, own->ref), TEXT("rank"), &rank) &&
        rank.type == FIELD_INT)
        work->processes.items[process].rank = (int32_t)rank.integer;
    *thread_at(work, thread) = (struct rank_thread){.process = process, .awaited = NO_SPAN};
    *ARRAY_PUSH(work->calls) = (struct rank_call){tree_id(work->tree, span),
                                                  own->start,
                                                  own->end,
                                                  own->start,
                                                  span,
                                                  thread,
                                                  NO_SPAN,
                                                  kind,
                                                  EDGE_NONE};
}

static void add_arrival(struct rank_analysis *work, struct text key, uint32_t call, int64_t time)
{
    *ARRAY_PUSH(work->arrivals) = (struct key_use){text_hash(key), time, call, EDGE_NONE};
}

static void add_need(struct rank_analysis *work, struct text key, uint32_t call,
                     enum edge_kind edge)
{
    if (key.length && work->calls.items[call].kind != CALL_NONBLOCKING)
        *ARRAY_PUSH(work->needs) = (struct key_use){text_hash(key), 0, call, edge};
}

static void add_traffic(struct rank_analysis *work, uint32_t process, struct text fields)
{
    struct rank_times *from = &work->processes.items[process];
    const int32_t id[] = {(int32_t)process, (int32_t)number_field(fields, TEXT("peer"))};
    bool is_new;
    size_t *place = table_value(&work->traffic, table_add(&work->traffic, KEY_OF(id), &is_new));

    if (is_new) {
        *place = from->sent.count;
        *ARRAY_PUSH(from->sent) = (struct rank_traffic){.to = id[1]};
    }
    struct rank_traffic *sent = &from->sent.items[*place];
    sent->messages++;
    sent->bytes = wrapping_add(sent->bytes, number_field(fields, TEXT("bytes")));
}

static void add_point(struct rank_analysis *work, record_ref ref)
{
    const struct store *store = work->tree->store;
    uint64_t parent = store_parent_id(store, ref);
    uint32_t place = COUNT_LEADING(work->calls.count, i, work->calls.items[i].id < parent);

    if (place == work->calls.count || work->calls.items[place].id != parent)
        return;
    const struct rank_call *call = &work->calls.items[place];
    struct text fields = store_fields(store, ref), key;

    if ((key = string_field(fields, TEXT("send"))).length) {
        add_traffic(work, process_of(work, call), fields);
        add_arrival(work, key, place, call->start);
    } else if ((key = string_field(fields, TEXT("receive"))).length) {
        /* MPI may not take a long message until the receiver makes its next call. */
        int64_t posted = store_record(store, ref)->time + tree_shift(work->tree, call->span) -
                         clamp_i64(number_field(fields, TEXT("pending_ns")), 0, TIME_LATEST);
        add_arrival(work, key, place, call->start);
        if (posted < call->start)
            add_arrival(work, key, place, posted);
    } else {
        key = string_field(fields, TEXT("message"));
        add_need(work, string_field(fields, TEXT("collective")), place, EDGE_COLLECTIVE);
    }
    add_need(work, key, place, EDGE_MESSAGE);
}

static int by_id(const void *left, const void *right)
{
    const struct rank_call *a = left, *b = right;

    return ORDER(a->id, b->id);
}

static int by_key_and_time(const void *left, const void *right)
{
    const struct key_use *a = left, *b = right;

    return ORDER(a->key, b->key) ?: ORDER(a->time, b->time);
}

static void collect(struct rank_analysis *work)
{
    const struct tree *tree = work->tree;
    const struct store *store = tree->store;

    for (uint32_t span = 0; span < tree->spans.count; span++) {
        enum call_kind kind = work->kinds[store_record(store, tree->spans.items[span].ref)->name];
        /* A script or a program may have such a name too. */
        if (kind != CALL_NONE && store_is_marker(store, tree->spans.items[span].ref))
            add_call(work, span, kind);
    }
    ARRAY_SORT(work->calls, by_id);
    for (uint32_t i = 0; i < work->calls.count; i++) {
        record_ref ref = tree->spans.items[work->calls.items[i].span].ref;
        struct text key = string_field(store_fields(store, ref), TEXT("collective"));
        if (key.length)
            add_arrival(work, key, i, work->calls.items[i].start);
        add_need(work, key, i, EDGE_COLLECTIVE);
    }
    for (record_ref ref = store->first; work->calls.count > 0 && ref != store->end; ref++)
        if (ref != NO_RECORD && store_record(store, ref)->type == EVENT_POINT &&
            work->kinds[store_record(store, ref)->name] != CALL_NONE)
            add_point(work, ref);
    ARRAY_SORT(work->arrivals, by_key_and_time);
}

/* How far the clocks of two calls may differ, or -1 if there is no telling. */
static int64_t clock_error(const struct rank_analysis *work, const struct rank_call *first,
                           const struct rank_call *second)
{
    const struct store *store = work->tree->store;
    record_ref a = work->tree->spans.items[first->span].ref;
    record_ref b = work->tree->spans.items[second->span].ref;

    if (store_origin(store, a)->host == store_origin(store, b)->host)
        return 0;
    struct clock_tag one = store_clock(store, a), other = store_clock(store, b);
    if (!clock_tag_is_bounded(&one) || !clock_tag_is_bounded(&other))
        return -1;
    return clamp_i64(one.bound, 0, TIME_LATEST / 4) + clamp_i64(other.bound, 0, TIME_LATEST / 4);
}

static void consider(struct rank_analysis *work, const struct key_use *need,
                     const struct key_use *arrival)
{
    struct rank_call *call = &work->calls.items[need->call];
    const struct rank_call *other = &work->calls.items[arrival->call];
    int64_t time = min_i64(arrival->time, call->end);

    if (time > call->awaited && process_of(work, other) != process_of(work, call) &&
        clock_error(work, call, other) >= arrival->time - time) {
        call->awaited = time;
        call->culprit = arrival->call;
        call->edge = need->edge;
    }
}

static void meet_needs(struct rank_analysis *work)
{
    enum {
        NEAREST = 4 /* arrivals on each side of a call's end: some are its own */
    };
    const struct key_use *arrivals = work->arrivals.items;

    for (size_t n = 0; n < work->needs.count; n++) {
        const struct key_use *need = &work->needs.items[n];
        struct key_use end = {.key = need->key, .time = work->calls.items[need->call].end};
        size_t middle =
            COUNT_LEADING(work->arrivals.count, i, by_key_and_time(&arrivals[i], &end) <= 0);

        for (size_t i = min_size(middle + NEAREST, work->arrivals.count);
             i-- > middle - min_size(middle, NEAREST);)
            if (arrivals[i].key == need->key)
                consider(work, need, &arrivals[i]);
    }
}

static struct rank_analysis analyse(const struct tree *tree)
{
    struct rank_analysis work = {.tree = tree,
                                 .thread_ids.value_size = sizeof(struct rank_thread),
                                 .traffic.value_size = sizeof(size_t)};

    if (tree->spans.count > 0 && classify_names(&work)) {
        collect(&work);
        meet_needs(&work);
    }
    return work;
}

/* Frees all but the processes, and gives those. */
static struct ranks finish(struct rank_analysis *work)
{
    free(work->kinds);
    table_clear(&work->process_ids);
    table_clear(&work->thread_ids);
    table_clear(&work->traffic);
    free(work->calls.items);
    free(work->arrivals.items);
    free(work->needs.items);
    return work->processes;
}

void rank_edges(const struct tree *tree, struct wait_edges *edges)
{
    struct rank_analysis work = analyse(tree);

    for (size_t i = 0; i < work.calls.count; i++) {
        const struct rank_call *call = &work.calls.items[i];
        if (call->culprit != NO_SPAN)
            *ARRAY_PUSH(*edges) = (struct wait_edge){
                call->span, work.calls.items[call->culprit].span, call->awaited, call->edge};
    }
    struct ranks unused = finish(&work);
    ranks_free(&unused);
}

/* Times by rank */

/* A moment at which a call begins, stops waiting or ends. */
struct call_change {
    int64_t time;
    uint32_t call;
    enum {
        WAIT_ENDS,
        CALL_ENDS,
        CALL_BEGINS
    } what;
};

/* How many of a process's threads are in a call, and waiting. */
struct rank_state {
    int calls, waits;
    int64_t since;
    bool has_begun;
};

static int by_time(const void *left, const void *right)
{
    const struct call_change *a = left, *b = right;

    return ORDER(a->time, b->time) ?: ORDER(a->what, b->what);
}

static void charge(struct rank_analysis *work, struct rank_thread *thread, int64_t time)
{
    int64_t *delaying = &work->processes.items[thread->process].delaying;

    if (thread->awaited == NO_SPAN)
        *delaying = wrapping_add(
            *delaying, (int64_t)((uint64_t)thread->waiters * (uint64_t)(time - thread->since)));
    thread->since = time;
}

/* Waiting threads form trees. Each counts those below it, and a root is charged for them. */
static void set_awaited(struct rank_analysis *work, uint32_t waiter, uint32_t awaited, int64_t time)
{
    struct rank_thread *own = thread_at(work, waiter);
    int64_t step = awaited == NO_SPAN ? -(own->waiters + 1) : own->waiters + 1;

    if ((awaited == NO_SPAN) == (own->awaited == NO_SPAN))
        return;
    for (uint32_t at = awaited; at != NO_SPAN; at = thread_at(work, at)->awaited)
        if (at == waiter) /* a circle, by the clocks' error */
            return;
    charge(work, own, time);
    for (uint32_t at = awaited == NO_SPAN ? own->awaited : awaited; at != NO_SPAN;
         at = thread_at(work, at)->awaited) {
        charge(work, thread_at(work, at), time);
        thread_at(work, at)->waiters += step;
    }
    own->awaited = awaited;
}

static void apply(struct rank_analysis *work, struct rank_state *states,
                  const struct call_change *change)
{
    const struct rank_call *call = &work->calls.items[change->call];
    struct rank_times *times = &work->processes.items[process_of(work, call)];
    struct rank_state *state = &states[process_of(work, call)];

    if (state->has_begun)
        *(state->waits   ? &times->waiting
          : state->calls ? &times->communicating
                         : &times->computing) += change->time - state->since;
    state->has_begun = true;
    state->since = change->time;
    if (call->kind == CALL_INIT)
        return;
    if (change->what != WAIT_ENDS)
        state->calls += change->what == CALL_BEGINS ? 1 : -1;
    if (change->what != CALL_ENDS && call->culprit != NO_SPAN) {
        bool begins = change->what == CALL_BEGINS;
        state->waits += begins ? 1 : -1;
        set_awaited(work, call->thread, begins ? work->calls.items[call->culprit].thread : NO_SPAN,
                    change->time);
    }
}

static void share_out_waits(struct rank_analysis *work)
{
    ARRAY_OF(struct call_change) changes = {0};
    struct rank_state *states = must_calloc(work->processes.count + 1, sizeof *states);

    for (uint32_t i = 0; i < work->calls.count; i++) {
        const struct rank_call *call = &work->calls.items[i];
        *ARRAY_PUSH(changes) = (struct call_change){call->end, i, CALL_ENDS};
        if (call->kind == CALL_INIT)
            continue;
        *ARRAY_PUSH(changes) = (struct call_change){call->start, i, CALL_BEGINS};
        if (call->culprit != NO_SPAN)
            *ARRAY_PUSH(changes) = (struct call_change){call->awaited, i, WAIT_ENDS};
    }
    ARRAY_SORT(changes, by_time);
    for (size_t i = 0; i < changes.count; i++)
        apply(work, states, &changes.items[i]);
    free(changes.items);
    free(states);
}

static int by_peer(const void *left, const void *right)
{
    const struct rank_traffic *a = left, *b = right;

    return ORDER(a->to, b->to);
}

static int by_rank(const void *left, const void *right)
{
    const struct rank_times *a = left, *b = right;

    return ORDER(a->rank, b->rank) ?: ORDER(a->host, b->host) ?: ORDER(a->pid, b->pid);
}

struct ranks ranks_find(const struct tree *tree)
{
    struct rank_analysis work = analyse(tree);

    share_out_waits(&work);
    struct ranks ranks = finish(&work);
    for (size_t i = 0; i < ranks.count; i++)
        ARRAY_SORT(ranks.items[i].sent, by_peer);
    ARRAY_SORT(ranks, by_rank);
    return ranks;
}

void ranks_free(struct ranks *ranks)
{
    for (size_t i = 0; i < ranks->count; i++)
        free(ranks->items[i].sent.items);
    free(ranks->items);
    *ranks = (struct ranks){0};
}
