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

static void go_to_record(struct view_state *view, record_ref ref, bool went_round)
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

/* Beyond the part that is loaded there are a few long spans, but a nearer event may be missing. */
static bool is_surely_next(const struct model *model, record_ref ref)
{
    return store_holds(model->store, ref) &&
           model_has_loaded(model, store_record(model->store, ref)->time);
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
        if (model->is_loading || model_is_partial(model) ||
            !query_run(model->layout, &query, &place, 1))
            return false;
    }
    if (timeout < 0 || !is_surely_next(model, place.entry.ref))
        return false;
    go_to(view, &place, goes_round);
    return true;
}

void seek_begin(struct view_state *view, struct event_query query)
{
    view->seek.query = query;
    if (go_quickly(view))
        return;
    view->seek.stage = SEEK_WAITING;
    view_count_matches(view);
    view_inform(view, "Searching…");
}

static void end_waiting(struct view_state *view)
{
    struct seek *seek = &view->seek;
    record_ref nearest = seek->query.pattern ? view->matches.nearest.ref : NO_RECORD;
    record_ref outermost = seek->query.pattern ? view->matches.outermost.ref : NO_RECORD;

    if (!seek->query.pattern && go_quickly(view))
        return;
    if (!model_is_partial(view->model) || is_surely_next(view->model, nearest)) {
        go_to_record(view, nearest ?: outermost, !nearest);
        return;
    }
    navigate_pause(view);
    seek->stage = SEEK_READING;
    seek->nearest.is_set = seek->outermost.is_set = false;
    view->wants |= WANTS_FILE_SEARCH;
}

static bool is_sought(struct view_state *view, size_t host, const struct event *event)
{
    const struct event_head *head = &event->head;
    struct text host_name = text_of(store_host_name(view->model->store, host));

    if (view->seek.query.pattern ? !search_matches_event(&view->pattern, event, host_name)
                                 : !event_has_failed(event))
        return false;
    return head->type == EVENT_LOSS ||
           (grouping_shows(&view->model->layout->grouping, head->type, event_is_state(head)) &&
            !table_has(&view->hidden_names, event->name) &&
            (!view->filter || filter_passes(view->filter, event, host_name)));
}

/* Events of one time are in the order in which they came. A span's end replaces its start. */
static void keep_nearer(struct found_event *best, bool backwards, size_t host, int64_t start,
                        const struct event *event)
{
    bool is_same =
        event->head.type == EVENT_SPAN && event->head.id && event->head.id == best->head.id;

    if (best->is_set && !is_same && (start < best->start) == backwards)
        return;
    best->is_set = true;
    best->host = host;
    best->start = start;
    best->head = event->head;
    best->name.length = best->fields.length = 0;
    buffer_add_text(&best->name, event->name);
    buffer_add_text(&best->fields, event->fields);
}

const struct found_event *seek_target(const struct seek *seek)
{
    return seek->nearest.is_set ? &seek->nearest : &seek->outermost;
}

static void end_reading(struct view_state *view)
{
    if (!view->seek.outermost.is_set) {
        go_to_record(view, NO_RECORD, false);
        return;
    }
    view->seek.stage = SEEK_LOADING;
    navigate_to_time(view, seek_target(&view->seek)->start);
}

bool seek_take(void *context, size_t host, const struct event *event)
{
    struct view_state *view = context;
    struct seek *seek = &view->seek;
    const struct event_query *query = &seek->query;

    if (seek->stage == SEEK_READING && !event)
        end_reading(view);
    if (seek->stage != SEEK_READING || !event)
        return false;
    if (!is_sought(view, host, event))
        return true;

    int64_t start = time_clamp(event->head.time);
    if (model_is_raw(view->model))
        start = time_clamp(clock_tag_raw_time(&event->head.clock, start));
    keep_nearer(&seek->outermost, query->backwards, host, start, event);
    if (start == query->time ? !query->past : (start < query->time) == query->backwards)
        keep_nearer(&seek->nearest, query->backwards, host, start, event);
    return true;
}

struct record_search {
    const struct store *store;
    const struct found_event *wanted;
    bool takes_last;
    record_ref ref;
};

static void keep_if_same(void *context, record_ref ref)
{
    struct record_search *search = context;
    const struct store *store = search->store;
    const struct store_record *record = store_record(store, ref);
    const struct found_event *wanted = search->wanted;

    if (record->time == time_clamp(wanted->head.time) && record->id == wanted->head.id &&
        record->type == wanted->head.type && record->state == wanted->head.state &&
        store_origin(store, ref)->host == wanted->host &&
        text_equal(store_name(store, ref), buffer_text(&wanted->name)) &&
        text_equal(store_fields(store, ref), buffer_text(&wanted->fields)) &&
        (!search->ref || search->takes_last))
        search->ref = ref;
}

static void end_loading(struct view_state *view)
{
    struct seek *seek = &view->seek;
    struct store *store = view->model->store;
    const struct found_event *target = seek_target(seek);
    int64_t time = time_clamp(target->head.time);
    struct record_search search = {store, target, seek->query.backwards, NO_RECORD};
    struct store_scan scan = store_scan_all(store, (struct time_range){time, time});

    while (store_scan_step(store, &scan, keep_if_same, &search))
        continue;
    /* A long span comes when it ends, and the memory may have been full by then. */
    if (!search.ref)
        search.ref = store_add(store, target->host,
                               &(struct event){target->head, buffer_text(&target->name),
                                               buffer_text(&target->fields)});
    while (model_advance(view->model, true))
        continue;
    go_to_record(view, search.ref, target != &seek->nearest);
}

bool seek_advance(struct view_state *view)
{
    const struct model *model = view->model;
    struct seek *seek = &view->seek;

    if (seek->stage == SEEK_NONE || model->is_loading || model->next_layout ||
        (view->wants & WANTS_FILE_SEARCH) || (!model->is_live && layout_is_behind(model->layout)))
        return false;
    if (seek->stage != SEEK_LOADING) /* Reading is over only if other reading has cut it short. */
        end_waiting(view);
    else if (model_has_loaded(model, seek_target(seek)->head.time))
        end_loading(view);
    else
        return false;
    return true;
}
