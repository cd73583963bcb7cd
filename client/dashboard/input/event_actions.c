#include "client/dashboard/input/event_actions.h"

#include "client/analysis/messages.h"
#include "client/dashboard/model/waits.h"
#include "client/dashboard/pane/panes.h"
#include "client/dashboard/state/navigate.h"
#include "client/dashboard/state/seek.h"

/* Returns whether there is such an event. */
static bool go_by(struct view_state *view, const struct event_query *query)
{
    struct event_place place;

    if (!query_run(view->model->layout, query, &place, 1) ||
        !model_covers(view->model, (struct time_range){place.entry.start, place.entry.end}))
        return false;
    view->pane_has_focus = false;
    navigate_to_place(view, &place);
    return true;
}

/* Off a lane it looks in all, and then also behind the cursor: a live one has nothing ahead. */
void act_step(struct view_state *view, int direction)
{
    const struct outline_line *line = outline_current(&view->outline);
    struct event_query query = navigate_query(view, direction < 0);

    if (!line->is_folded && line->host != NO_HOST) {
        query.lane = line->lane;
        query.row = line->row;
    }
    if (go_by(view, &query))
        return;
    query.backwards = !query.backwards;
    if (query.past || !go_by(view, &query))
        view_inform(view, "Nothing %s on this line%s.", direction < 0 ? "earlier" : "later",
                    model_is_whole(view->model) ? "" : " near the screen");
}

void act_parent(struct view_state *view, int unused)
{
    const struct selection *selection = &view->selection;

    (void)unused;
    if (selection->ancestor_count)
        navigate_to_record(view, selection->ancestors[0]);
    else if (!selection->ref || !store_parent_id(view->model->store, selection->ref))
        view_inform(view, selection->ref ? "It has no parent." : "Select a span first.");
    else if (!seek_relatives(view, act_parent, false))
        view_inform(view, "Its parent is not among the events held.");
}

/* The child under the cursor is best, so that [ and ] undo each other. */
void act_child(struct view_state *view, int unused)
{
    const struct selection *selection = &view->selection;
    size_t best = selection->child_count;

    (void)unused;
    if (selection->child_count == 0) {
        if (!selection->id || !seek_relatives(view, act_child, true))
            view_inform(view, selection->ref ? "It has no children." : "Select a span first.");
        return;
    }
    while (--best > 0)
        if (range_holds(model_span_range(view->model, selection->children[best]), view->cursor))
            break;
    navigate_to_record(view, selection->children[best]);
}

static void go_to_holder(struct view_state *view, record_ref wait)
{
    struct wait_details details = wait_details_of(view->model->store, wait);
    record_ref holder = waits_holder(view->model->store, wait);

    if (holder)
        navigate_to_record(view, holder);
    else if (!details.holder_pid)
        view_inform(view, "This wait has no known other party.");
    else if (!seek_relatives(view, act_other_end, false))
        view_inform(view, "%.*s %d is not among the events held.", TEXT_ARGS(details.holder),
                    details.holder_pid);
}

void act_other_end(struct view_state *view, int unused)
{
    const struct selection *selection = &view->selection;
    const struct store *store = view->model->store;
    bool has_message = selection->ref && (message_has_side(store, selection->ref, MESSAGE_SEND) ||
                                          message_has_side(store, selection->ref, MESSAGE_RECEIVE));
    record_ref wait = navigate_selected_wait(view);

    (void)unused;
    if (!has_message && wait)
        go_to_holder(view, wait);
    else if (!has_message)
        view_inform(view, "Select a span that waits, or an event with the field send or receive.");
    else if (store_holds(store, selection->other_end))
        navigate_to_record(view, selection->other_end);
    else if (!seek_relatives(view, act_other_end, false))
        view_inform(view, "The other end of this message is not among the events held.");
}

void act_critical(struct view_state *view, int unused)
{
    (void)unused;
    view->marks_path = view->pane_has_focus = !view_wants_path(view);
    if (view->marks_path) {
        view_choose_path(view);
        pane_show(view, PANE_CAUSES);
    } else if (view->pane == PANE_CAUSES) {
        view->pane = PANE_DETAIL;
    }
}

/* A live view has nothing ahead of its cursor. */
static struct event_query search_from_here(const struct view_state *view, int direction)
{
    struct event_query query = navigate_query(view, direction < 0);

    query.backwards |= view->motion == MOTION_FOLLOWING && !query.past;
    return query;
}

void act_match(struct view_state *view, int direction)
{
    struct event_query query = search_from_here(view, direction);

    query.pattern = &view->pattern;
    if (*view->search)
        seek_begin(view, query);
    else
        view_inform(view, "Search with / first.");
}

void act_failure(struct view_state *view, int direction)
{
    struct event_query query = search_from_here(view, direction);

    query.only_failures = true;
    seek_begin(view, query);
}

void act_hide(struct view_state *view, int unused)
{
    const struct pane *pane = panes[view->pane];
    struct text name =
        view->pane_has_focus && pane->marked_name ? pane->marked_name(view) : TEXT("");

    (void)unused;
    if (!name.length && view->selection.ref)
        name = store_name(view->model->store, view->selection.ref);
    if (name.length)
        view_toggle_name(view, name);
    else
        view_inform(view, "Select a span, or a name in the legend, first.");
}

void act_show_all(struct view_state *view, int unused)
{
    (void)unused;
    view_show_all_names(view);
}
