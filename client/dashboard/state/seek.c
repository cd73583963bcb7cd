#include "client/dashboard/state/seek.h"

#include "client/dashboard/state/navigate.h"

enum {
    QUICK_EVENTS = 100000 /* which take about 15 ms to test */
};

static void go_to(struct view_state *view, const struct event_place *place, bool went_round)
{
    view->seek.stage = SEEK_NONE;
    view->pane_has_focus = false;
    view->message.message[0] = '\0';
    if (went_round)
        view_inform(view, "Went round to the %s.", view->seek.query.backwards ? "end" : "start");
    navigate_to_place(view, place);
    view_count_matches(view);
}

void seek_end(struct view_state *view, record_ref ref, bool went_round)
{
    const struct store *store = view->model->store;
    struct event_place place;

    view->seek.stage = SEEK_NONE;
    if (!store_holds(store, ref) && view->seek.query.pattern)
        view_error(view, "Nothing matches %s", view->search);
    else if (!store_holds(store, ref))
        view_inform(view, "No failures and no loss.");
    else if (query_locate(view->model->layout, store_latest(store, ref), &place))
        go_to(view, &place, went_round);
    else
        view_error(view, "%.*s is not shown in this grouping", TEXT_ARGS(store_name(store, ref)));
}

/* Outside the window a few events are held, but a nearer one may be missing. */
static bool is_surely_next(const struct model *model, int64_t from, int64_t to)
{
    return model_holds(model, (struct time_range){min_i64(from, to), max_i64(from, to)});
}

static bool go_quickly(struct view_state *view)
{
    const struct model *model = view->model;
    struct event_query query = view->seek.query;
    struct event_place place;
    int64_t timeout = QUICK_EVENTS;

    query.timeout = query.pattern ? &timeout : NULL;

    bool goes_round = !query_run(model->layout, &query, &place, 1);
    if (goes_round) {
        query.time = query.backwards ? TIME_MAX : TIME_MIN;
        query.past = NO_RECORD;
        if (model->is_loading || !model_is_whole(model) ||
            !query_run(model->layout, &query, &place, 1))
            return false;
    }
    if (timeout < 0 || !is_surely_next(model, query.time, place.entry.start))
        return false;
    go_to(view, &place, goes_round);
    return true;
}

void seek_begin(struct view_state *view, struct event_query query)
{
    view->seek.query = query;
    view->seek.serial++;
    if (go_quickly(view))
        return;
    view->seek.stage = SEEK_WAITING;
    view_count_matches(view);
    view_inform(view, "Searching…");
}

bool seek_relatives(struct view_state *view, view_action *retry, bool wants_child)
{
    struct seek *seek = &view->seek;

    if (model_is_whole(view->model) || seek->is_exhausted)
        return false;
    seek->serial += seek->stage != SEEK_WIDENING;
    seek->stage = SEEK_WIDENING;
    seek->retry = retry;
    seek->wants_child = wants_child;
    seek->is_unmet = true;
    navigate_pause(view);
    view_inform(view, "Searching…");
    return true;
}

bool seek_advance(struct view_state *view)
{
    const struct model *model = view->model;
    struct seek *seek = &view->seek;
    record_ref nearest = seek->query.pattern ? view->matches.nearest.ref : NO_RECORD;
    record_ref outermost = seek->query.pattern ? view->matches.outermost.ref : NO_RECORD;

    if (seek->stage == SEEK_NONE || model->is_loading || model->next_layout ||
        (!model->is_live && layout_is_behind(model->layout)) ||
        (seek->stage != SEEK_WAITING && !model_is_whole(model)))
        return false;
    if (seek->stage == SEEK_WIDENING) {
        seek->stage = SEEK_NONE;
        view->message.message[0] = '\0';
        seek->retry(view, 0);
    } else if (!model_is_whole(model)) {
        navigate_pause(view);
        seek->stage = SEEK_READING;
    } else if (seek->query.pattern || !go_quickly(view)) {
        seek_end(view, nearest ?: outermost, !nearest);
    }
    return true;
}
