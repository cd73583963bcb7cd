#include "client/dashboard/files/relatives.h"

#include "client/analysis/messages.h"
#include "client/dashboard/state/navigate.h"

enum {
    ENDS_MAX = 1000,
    HOLDERS_MAX = 100,
    WIDER = 8,
};

void relatives_clear(struct relatives *relatives)
{
    store_free(relatives->found);
    buffer_free(&relatives->message);
    buffer_free(&relatives->scratch);
    *relatives = (struct relatives){0};
}

static bool has_message(struct relatives *relatives, const struct event *event)
{
    struct text key = buffer_text(&relatives->message);

    return key.length &&
           (text_equal(key, message_key(event->fields, MESSAGE_SEND, &relatives->scratch)) ||
            text_equal(key, message_key(event->fields, MESSAGE_RECEIVE, &relatives->scratch)));
}

static bool is_holder(const struct relatives *relatives, size_t host, const struct event *event)
{
    return relatives->holder_pid && event->head.pid == relatives->holder_pid &&
           host == relatives->holder_host && event->head.type == EVENT_SPAN &&
           ranges_meet(event_extent(&event->head), relatives->wait) &&
           (range_holds(event_extent(&event->head), relatives->wait.start) ||
            range_holds(event_extent(&event->head),
                        relatives->wait.start +
                            (relatives->wait.end - relatives->wait.start) / 2) ||
            range_holds(event_extent(&event->head), relatives->wait.end));
}

/* Children end before their parents, so one reading mostly finds the whole line of ancestors. */
static bool collect(void *context, size_t host, const struct event *event)
{
    struct relatives *relatives = context;
    const struct event_head *head = &event->head;

    if (head->type == EVENT_SPAN && head->id && head->id == relatives->ancestor)
        relatives->ancestor = relatives->ancestors++ < ANCESTORS_MAX ? head->parent : 0;
    else if (relatives->parent && head->parent == relatives->parent && !event_is_state(head) &&
             relatives->children < CHILDREN_MAX)
        relatives->children++;
    else if (relatives->ends < ENDS_MAX && has_message(relatives, event))
        relatives->ends++;
    else if (relatives->holders < HOLDERS_MAX && is_holder(relatives, host, event))
        relatives->holders++;
    else
        return true;
    store_add(relatives->found, host, event);
    return relatives->children < CHILDREN_MAX;
}

/* The parent of the outermost that is held, or 0. */
static uint64_t missing_ancestor(const struct view_state *view)
{
    const struct selection *selection = &view->selection;
    size_t count = selection->ancestor_count;

    if (count == ANCESTORS_MAX)
        return 0;
    return store_parent_id(view->model->store,
                           count ? selection->ancestors[count - 1] : selection->ref);
}

static bool has_any_side(const struct store *store, record_ref ref)
{
    return message_has_side(store, ref, MESSAGE_SEND) ||
           message_has_side(store, ref, MESSAGE_RECEIVE);
}

static enum relatives_goal goal_of(const struct view_state *view)
{
    const struct selection *selection = &view->selection;
    const struct model *model = view->model;

    if (!selection->ref)
        return GOAL_NONE;
    if (view->seek.stage == SEEK_WIDENING)
        return GOAL_SOUGHT;

    struct time_range range = model_span_range(model, selection->ref);
    if (!selection->has_kin && !model_holds(model, (struct time_range){range.start, range.start}) &&
        (missing_ancestor(view) || has_any_side(model->store, selection->ref)))
        return GOAL_KIN;
    if (!selection->has_children && selection->id && view->pane == PANE_TREE &&
        view->geometry.pane_height && !model_holds(model, range))
        return GOAL_CHILDREN;
    return GOAL_NONE;
}

static void begin(struct relatives *relatives, struct pass *pass, const struct view_state *view,
                  enum relatives_goal goal, int64_t reach)
{
    const struct store *store = view->model->store;
    record_ref ref = view->selection.ref, wait = navigate_selected_wait(view);
    struct time_range own =
        model_corrected_for_all(view->model, model_span_range(view->model, ref));
    int64_t start = store_record(store, ref)->time;

    relatives_clear(relatives);
    *relatives = (struct relatives){goal, view->selection.serial, view->seek.serial,
                                    .reach = reach ?: pass_quick_length(view->model, start),
                                    .found = store_new()};
    relatives->range = (struct time_range){start - relatives->reach, start + relatives->reach};
    if (goal == GOAL_CHILDREN)
        relatives->range = own;
    else
        relatives->ancestor = missing_ancestor(view);
    if (goal == GOAL_CHILDREN || (goal == GOAL_SOUGHT && view->seek.wants_child))
        relatives->parent = view->selection.id;
    buffer_add_text(
        &relatives->message,
        message_key(store_fields(store, ref),
                    message_has_side(store, ref, MESSAGE_SEND) ? MESSAGE_SEND : MESSAGE_RECEIVE,
                    &relatives->scratch));
    if (wait) {
        relatives->holder_host = store_origin(store, wait)->host;
        relatives->holder_pid = wait_details_of(store, wait).holder_pid;
        relatives->wait =
            event_extent(&(struct event_head){.time = store_record(store, wait)->time,
                                              .duration = store_record(store, wait)->duration});
    }
    pass_begin(pass, view->model, relatives->range);
}

static void widen(struct relatives *relatives, struct pass *pass, struct view_state *view)
{
    struct seek *seek = &view->seek;

    seek->is_exhausted = range_covers(relatives->range, view->model->range) ||
                         relatives->reach >= -TIME_EARLIEST / WIDER;
    seek->is_unmet = false;
    view->message.message[0] = '\0';
    seek->retry(view, 0);
    seek->is_exhausted = false;
    if (seek->is_unmet) {
        begin(relatives, pass, view, GOAL_SOUGHT, relatives->reach * WIDER);
        return;
    }
    seek->stage = SEEK_NONE;
    relatives_clear(relatives);
}

static void finish(struct relatives *relatives, struct pass *pass, struct view_state *view)
{
    struct selection *selection = &view->selection;
    const struct store *found = relatives->found;
    size_t ancestors = selection->ancestor_count;

    /* Parents first, so that their children need not be moved. */
    for (record_ref ref = found->end; ref-- != found->first;)
        if (ref != NO_RECORD && !store_record(found, ref)->is_superseded)
            model_adopt(view->model, found, ref);
    navigate_find_relatives(view);
    if (relatives->goal == GOAL_SOUGHT) {
        widen(relatives, pass, view);
        return;
    }
    selection->has_children |= relatives->goal == GOAL_CHILDREN;
    selection->has_kin |= relatives->goal == GOAL_KIN &&
                          (selection->ancestor_count == ancestors || !missing_ancestor(view));
    relatives_clear(relatives);
}

enum work relatives_advance(struct relatives *relatives, struct pass *pass, struct view_state *view,
                            bool is_indexed)
{
    enum relatives_goal goal = goal_of(view);

    if (goal == GOAL_NONE) {
        relatives_clear(relatives);
        return WORK_NONE;
    }
    if (goal != relatives->goal || relatives->selection_serial != view->selection.serial ||
        (goal == GOAL_SOUGHT && relatives->seek_serial != view->seek.serial))
        begin(relatives, pass, view, goal, is_indexed ? 0 : -TIME_EARLIEST);
    else if (!pass->has_ended)
        return pass_step(pass, collect, relatives);
    else
        finish(relatives, pass, view);
    return WORK_DONE;
}
