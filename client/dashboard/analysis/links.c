#include "client/dashboard/analysis/links.h"

#include "client/analysis/causes.h"
#include "client/analysis/messages.h"
#include "client/dashboard/model/waits.h"

void link_search_clear(struct link_search *search)
{
    tree_clear(&search->tree);
    free(search->messages.items);
    free(search->edges.items);
    *search = (struct link_search){0};
}

static struct child_message *message_of(struct link_search *search, record_ref child)
{
    for (size_t i = 0; i < search->messages.count; i++)
        if (search->messages.items[i].child == child)
            return &search->messages.items[i];
    *ARRAY_PUSH(search->messages) = (struct child_message){.child = child};
    return &ARRAY_LAST(search->messages);
}

/* Each takes a pass over the store, so only those on the screen are looked for. */
static bool find_a_message(struct link_search *search, const struct model *model,
                           const struct link_subject *subject, struct time_range range)
{
    const struct store *store = model->store;

    for (size_t i = 0, shown = 0; i < subject->child_count && shown < LINKS_SHOWN_MAX; i++) {
        record_ref child = subject->children[i];
        if (!ranges_meet(model_span_range(model, child), range) ||
            !(message_has_side(store, child, MESSAGE_SEND) ||
              message_has_side(store, child, MESSAGE_RECEIVE)))
            continue;
        shown++;

        struct child_message *message = message_of(search, child);
        if (message->other || message->seen == subject->seen)
            continue;
        message->other = message_other_end(
            store, child, store_holds(store, message->seen) ? message->seen : store->first);
        message->seen = subject->seen;
        return true;
    }
    return false;
}

/* A call of MPI, or one that takes a lock, has edges that only a tree shows. */
static bool may_have_edges(const struct store *store, record_ref ref)
{
    struct event event;

    store_event(store, ref, &event);
    return event.head.type == EVENT_SPAN && store_is_marker(store, ref) && causes_need(&event);
}

/* A message that has an arrow of its own needs no second one. */
static void keep_edges(struct link_search *search, bool has_messages)
{
    const struct tree_span *spans = search->tree.spans.items;
    struct wait_edges edges = {0};

    edges_find(&search->tree, &edges);
    for (size_t i = 0; i < edges.count && search->edges.count < LINKS_SHOWN_MAX; i++) {
        const struct wait_edge *edge = &edges.items[i];
        const struct tree_span *waiter = &spans[edge->waiter], *other = &spans[edge->other];
        if (!(edge->kind == EDGE_MESSAGE && has_messages) &&
            (waiter->ref == search->span || other->ref == search->span))
            *ARRAY_PUSH(search->edges) =
                (struct found_edge){waiter->ref, other->ref, edge->time - waiter->start};
    }
    free(edges.items);
}

static bool find_edges(struct link_search *search, const struct model *model,
                       const struct link_subject *subject)
{
    struct tree *tree = &search->tree;

    if (search->has_edges || !may_have_edges(model->store, search->span) ||
        !model_holds(model, model_span_range(model, search->span)))
        return false;
    if (!tree->store || tree_is_stale(tree)) {
        struct tree_scope scope = model_scope(model, model_span_range(model, search->span));
        scope.skips_system = true;
        tree_clear(tree);
        tree_begin(tree, model->store, scope);
    }
    if (!tree_advance(tree)) {
        keep_edges(search, subject->other_end || search->messages.count);
        tree_clear(tree);
        search->has_edges = true;
    }
    return true;
}

bool link_search_advance(struct link_search *search, const struct model *model,
                         const struct link_subject *subject, struct time_range range)
{
    if (search->span != subject->span)
        link_search_clear(search);
    search->span = subject->span;
    return search->span && !model->is_loading &&
           (find_a_message(search, model, subject, range) || find_edges(search, model, subject));
}

/* A span sends at its start, and has received at its end. */
static void add_message(link_list *links, const struct model *model, record_ref own,
                        record_ref other)
{
    const struct store *store = model->store;

    if (!store_holds(store, own) || !store_holds(store, other))
        return;

    bool is_send = message_has_side(store, own, MESSAGE_SEND);
    record_ref from = store_latest(store, is_send ? own : other);
    record_ref to = store_latest(store, is_send ? other : own);
    if (message_has_side(store, to, MESSAGE_RECEIVE))
        *ARRAY_PUSH(*links) = (struct link){from, to, model_span_range(model, from).start,
                                            model_span_range(model, to).end};
}

/* The other party may have ended a little before the wait was seen to. */
static void add_release(link_list *links, const struct model *model, record_ref other,
                        record_ref waiter, int64_t time)
{
    struct time_range range = model_span_range(model, other);

    *ARRAY_PUSH(*links) =
        (struct link){other, waiter, clamp_i64(time, range.start, range.end), time};
}

/* A child is drawn below its parent already. */
static void add_wait(link_list *links, const struct model *model, record_ref span, record_ref wait)
{
    record_ref holder = wait_details_of(model->store, wait).kind == WAITS_CHILD
                            ? NO_RECORD
                            : waits_holder(model->store, wait);

    if (holder && holder != span)
        add_release(links, model, holder, span,
                    min_i64(model_span_range(model, wait).end, model_span_range(model, span).end));
}

static void add_waits(link_list *links, const struct model *model, record_ref span,
                      const struct axis *axis)
{
    struct column_summary *columns = must_calloc(axis->columns, sizeof *columns);
    struct time_range range = model_span_range(model, span);
    int last = min_i64(axis_column(axis, range.end - 1), axis->columns - 1);
    record_ref previous = NO_RECORD;

    waits_sample(model, span, axis, columns);
    for (int i = max_i64(0, axis_column(axis, range.start)), shown = 0;
         i <= last && shown < LINKS_SHOWN_MAX; i++) {
        if (!columns[i].count || columns[i].busy <= axis->step / 2 ||
            columns[i].longest == previous)
            continue;
        add_wait(links, model, span, previous = columns[i].longest);
        shown++;
    }
    free(columns);
}

link_list links_of(const struct link_search *search, const struct model *model,
                   const struct link_subject *subject, const struct axis *axis)
{
    const struct store *store = model->store;
    link_list links = {0};

    if (!subject->span)
        return links;
    add_message(&links, model, subject->span, subject->other_end);
    if (is_wait(store, subject->span))
        add_wait(&links, model, subject->span, subject->span);
    else if (store_record(store, subject->span)->type == EVENT_SPAN)
        add_waits(&links, model, subject->span, axis);
    if (search->span != subject->span)
        return links;
    for (size_t i = 0; i < search->messages.count; i++)
        add_message(&links, model, search->messages.items[i].child,
                    search->messages.items[i].other);
    for (size_t i = 0; i < search->edges.count; i++) {
        const struct found_edge *edge = &search->edges.items[i];
        if (store_holds(store, edge->waiter) && store_holds(store, edge->other))
            add_release(&links, model, store_latest(store, edge->other),
                        store_latest(store, edge->waiter),
                        model_span_range(model, edge->waiter).start + edge->offset);
    }
    return links;
}
