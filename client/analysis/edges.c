#include "client/analysis/edges.h"

#include "client/analysis/locks.h"
#include "client/analysis/messages.h"
#include "client/analysis/ranks.h"
#include "client/base/bisect.h"
#include "client/trace/script.h"

struct message_search {
    const struct tree *tree;
    struct message_ends ends;
    struct table spans; /* by id, of the ends and of their parents */
    struct wait_edges *edges;
};

static uint64_t id_of_end(const struct store *store, record_ref ref)
{
    return store_record(store, ref)->type == EVENT_SPAN ? store_record(store, ref)->id
                                                        : store_parent_id(store, ref);
}

/* MPI's messages have edges of their own. */
static void collect_end(void *context, record_ref ref)
{
    struct message_search *search = context;
    const struct store *store = search->tree->store;
    size_t count = search->ends.count;
    struct event event;

    if (!store_record(store, ref)->fields || store_traits(store, ref)->is_system ||
        text_starts_with(store_name(store, ref), TEXT("mpi.")))
        return;
    store_event(store, ref, &event);
    message_ends_add(&search->ends, store_origin(store, ref)->host, &event, ref);
    if (search->ends.count == count)
        return;

    uint64_t id = id_of_end(store, ref);
    *(uint32_t *)table_value(&search->spans, table_add(&search->spans, KEY_OF(id), NULL)) = NO_SPAN;
}

/* The end's own span or, for a point, a span of the same process. */
static uint32_t span_of_end(const struct message_search *search, record_ref ref)
{
    const struct tree *tree = search->tree;
    uint64_t id = id_of_end(tree->store, ref),
             process = process_key(store_origin(tree->store, ref));
    uint32_t span =
        *(uint32_t *)table_value(&search->spans, table_find(&search->spans, KEY_OF(id)));

    return span != NO_SPAN && process_key(tree_origin(tree, span)) == process
               ? span
               : tree_process_at(tree, process, store_record(tree->store, ref)->time);
}

/* A point takes no time. What waited for it is the command before it, if that was blocked from the
 * sending until its end. */
static uint32_t command_before(const struct tree *tree, uint32_t parent, int64_t sent,
                               int64_t received)
{
    const struct tree_span *spans = tree->spans.items;
    struct span_list children = tree_children(tree, parent);
    size_t ended = COUNT_LEADING(children.count, i, spans[children.items[i]].end <= received);

    if (ended == 0)
        return NO_SPAN;

    uint32_t command = children.items[ended - 1];
    int64_t shift = tree_shift(tree, command), end = spans[command].end - shift;
    struct wait_list waits = tree_waits(
        tree, command, (struct time_range){min_i64(sent - shift, end - SAMPLED_END_ERROR), end});
    return waits.first && waits.first->kind != WAITS_STARVED &&
                   waits.first->range.start < sent - shift &&
                   waits.first->range.end > end - SAMPLED_END_ERROR
               ? command
               : NO_SPAN;
}

/* The receiver was kept waiting if it had begun before the sending, whatever the clocks' errors. */
static void add_message(const struct message_search *search, const struct message_end *send,
                        const struct message_end *receive)
{
    const struct tree *tree = search->tree;
    uint32_t other = span_of_end(search, send->ref), waiter = span_of_end(search, receive->ref);

    if (other == NO_SPAN || waiter == NO_SPAN)
        return;

    int64_t sent = time_clamp(wrapping_add(send->at.time, tree_shift(tree, other)));
    int64_t error = send->host == receive->host
                        ? 0
                        : clamp_i64(send->at.bound, 0, TIME_LATEST / 8) +
                              clamp_i64(receive->at.bound, 0, TIME_LATEST / 8);
    if (tree->spans.items[waiter].ref != receive->ref)
        waiter = command_before(tree, waiter, sent,
                                wrapping_add(receive->at.time, tree_shift(tree, waiter)));
    if (waiter == NO_SPAN || waiter == other)
        return;

    const struct tree_span *span = &tree->spans.items[waiter];
    if (sent - error > span->start && sent - error <= span->end)
        *ARRAY_PUSH(*search->edges) =
            (struct wait_edge){waiter, other, min_i64(sent, span->end), EDGE_MESSAGE};
}

static void add_messages(void *context, const struct message_group *first,
                         const struct message_group *second, bool is_one_to_one)
{
    const struct message_group *sends = first->ends->is_send ? first : second;
    const struct message_group *receives = sends == first ? second : first;

    /* One sending may have several receivers. */
    if (!sends->ends->is_send || !(is_one_to_one || (sends->count == 1 && receives->count > 1)))
        return;
    for (size_t i = 0; i < receives->count; i++)
        add_message(context, &sends->ends[is_one_to_one ? i : 0], &receives->ends[i]);
}

static void message_edges(const struct tree *tree, struct wait_edges *edges)
{
    const struct store *store = tree->store;
    struct message_search search = {tree, .spans.value_size = sizeof(uint32_t), .edges = edges};
    struct store_scan scan = store_scan_all(store, tree_scope_range(&tree->scope, store));

    if (!store_may_have_messages(store))
        return;
    while (store_scan_step(store, &scan, collect_end, &search))
        continue;
    for (uint32_t span = 0; search.ends.count && span < tree->spans.count; span++) {
        uint64_t id = tree_id(tree, span);
        uint32_t *wanted = table_value(&search.spans, table_find(&search.spans, KEY_OF(id)));
        if (wanted && id)
            *wanted = span;
    }
    messages_match(&search.ends, store->host_names.items, add_messages, &search);
    free(search.ends.items);
    table_clear(&search.spans);
}

static int by_waiter_and_time(const void *left, const void *right)
{
    const struct wait_edge *a = left, *b = right;

    return ORDER(a->waiter, b->waiter) ?: ORDER(a->time, b->time) ?: ORDER(a->other, b->other);
}

void edges_find(const struct tree *tree, struct wait_edges *edges)
{
    size_t kept = 0;

    message_edges(tree, edges);
    rank_edges(tree, edges);
    lock_edges(tree, edges);
    for (size_t i = 0; i < edges->count; i++)
        if (edges->items[i].time > tree->spans.items[edges->items[i].waiter].start)
            edges->items[kept++] = edges->items[i];
    edges->count = kept;
    ARRAY_SORT(*edges, by_waiter_and_time);
}

const struct wait_edge *edge_at(const struct wait_edges *edges, uint32_t waiter, int64_t time)
{
    const struct wait_edge *items = edges->items;
    size_t before = COUNT_LEADING(edges->count, i,
                                  items[i].waiter < waiter ||
                                      (items[i].waiter == waiter && items[i].time < time));

    if (before < edges->count && items[before].waiter == waiter)
        return &items[before];
    return before && items[before - 1].waiter == waiter ? &items[before - 1] : NULL;
}

enum edge_kind edge_awaited_by(const struct tree *tree, uint32_t span)
{
    struct text name = store_name(tree->store, tree->spans.items[span].ref);

    if (!store_is_marker(tree->store, tree->spans.items[span].ref))
        return EDGE_NONE;
    if (text_starts_with(name, TEXT("mpi.")))
        return text_starts_with(name, TEXT("mpi.Init")) || text_equal(name, TEXT("mpi.Finalize"))
                   ? EDGE_NONE
                   : EDGE_MESSAGE;
    return text_equal(name, TEXT("pthread.mutex")) || text_equal(name, TEXT("pthread.read_lock")) ||
                   text_equal(name, TEXT("pthread.write_lock"))
               ? EDGE_MUTEX
               : EDGE_NONE;
}
