#include "client/dashboard/state/navigate.h"

#include "client/analysis/messages.h"
#include "client/dashboard/model/waits.h"
#include "client/trace/search.h"

/* No axis is longer, so that its end can always be computed. */
#define AXIS_LENGTH_MAX (INT64_C(1) << 61)

int64_t navigate_step_for(int64_t length, int columns)
{
    int64_t step = 1;

    for (int i = 0; step * columns < length && step <= AXIS_LENGTH_MAX / 3 / columns; i++)
        step = i % 3 == 1 ? step / 2 * 5 : step * 2;
    return step;
}

int64_t navigate_fine_step(int64_t least)
{
    int64_t unit = 1;

    least = min_i64(least, AXIS_LENGTH_MAX);
    while ((least - 1) / 100 >= unit)
        unit *= 10;
    return (least + unit - 1) / unit * unit;
}

/* From a fitted step, the next round one may be too near to see a change. */
static int64_t step_above(int64_t step, int columns)
{
    return max_i64(step, navigate_step_for((step + step / 3 + 1) * columns, columns));
}

static int64_t step_below(int64_t step)
{
    int64_t below = 1;

    for (int64_t next; (next = step_above(below, 1)) > below && next + next / 3 < step;)
        below = next;
    return below;
}

void navigate_set_axis(struct view_state *view, int64_t step, int column)
{
    while (step > AXIS_LENGTH_MAX / view->axis.columns)
        step = step_below(step);
    view->axis.step = step;
    view->axis.start = time_floor(view->cursor, step) - column * step;
}

static int cursor_column(const struct view_state *view)
{
    return clamp_i64(axis_column(&view->axis, view->cursor), 0, view->axis.columns - 1);
}

void navigate_pause(struct view_state *view)
{
    view->motion = MOTION_PAUSED;
    if (view->model->is_live)
        view->is_fitted = false;
}

void navigate_zoom(struct view_state *view, int steps)
{
    int64_t step = view->axis.step;

    for (; steps > 0; steps--)
        step = step_below(step);
    for (; steps < 0; steps++)
        step = step_above(step, view->axis.columns);
    view->is_fitted = false;
    navigate_set_axis(view, step, cursor_column(view));
}

void navigate_pan(struct view_state *view, int columns)
{
    struct time_range extent = model_extent(view->model);
    int64_t step = view->axis.step;
    int column = cursor_column(view);
    /* Something stays on the screen, so that there is a way back. */
    int64_t least = min_i64(view->cursor, extent.start - (view->axis.columns - 1 - column) * step);
    int64_t most = max_i64(view->cursor, extent.end + column * step);

    navigate_pause(view);
    view->is_fitted = false;
    view->cursor = time_clamp(clamp_i64(view->cursor + columns * step, least, most));
    navigate_set_axis(view, step, column);
}

static bool fits(struct time_range range, int64_t step, int columns)
{
    return (range.end - time_floor(range.start, step)) / step < columns;
}

/* A round step is easier to read, and is taken if it leaves at most a tenth of the width empty.
 * But an axis that was saved comes back as it was. */
static int64_t step_to_fit(struct time_range range, int columns)
{
    int64_t length = min_i64(range.end - range.start, AXIS_LENGTH_MAX / 2);
    int64_t step = navigate_fine_step(length / columns + 1);
    int64_t round = navigate_step_for(length + 1, columns);

    if (round >= step && round - length / columns <= round / 10 && fits(range, round, columns) &&
        length + 1 != step * columns)
        return round;
    while (!fits(range, step, columns) && step < AXIS_LENGTH_MAX / 2 / columns)
        step = navigate_fine_step(step + 1);
    return step;
}

static void fit_axis(struct view_state *view, struct time_range range)
{
    struct axis *axis = &view->axis;
    int64_t step = step_to_fit(range, axis->columns);
    int64_t start = time_floor(range.start, step);
    axis->step = step;
    axis->start = start - max_i64(0, axis->columns - 1 - (range.end - start) / step) / 2 * step;
    if (!range_holds(axis_range(axis), view->cursor))
        view->cursor = range.start;
}

void navigate_fit(struct view_state *view, struct time_range range)
{
    navigate_pause(view);
    view->is_fitted = false;
    fit_axis(view, range);
    if (!range_holds(range, view->cursor))
        view->cursor = range.start;
}

void navigate_fit_all(struct view_state *view)
{
    view->is_fitted = true;
    if (view->motion == MOTION_REPLAYING)
        view->motion = MOTION_PAUSED;
}

void navigate_to_time(struct view_state *view, int64_t time)
{
    struct axis *axis = &view->axis;
    struct time_range range = axis_range(axis);
    bool is_near = time >= range.start - axis->step && time <= range.end + axis->step;

    navigate_pause(view);
    view->cursor = time_clamp(time);
    if (range_holds(range, view->cursor))
        return;
    view->is_fitted = false;
    navigate_set_axis(view, axis->step, is_near ? cursor_column(view) : axis->columns / 2);
}

static void split_by_state(struct view_state *view)
{
    const struct model *model = view->model;
    struct selection *selection = &view->selection;
    uint32_t host = store_origin(model->store, selection->ref)->host;
    struct time_range range = model_span_range(model, selection->ref);
    struct breakdown *breakdown = host < model->shown->breakdowns.count && model_holds(model, range)
                                      ? model->shown->breakdowns.items[host]
                                      : NULL;
    struct event event;

    store_event(model->store, selection->ref, &event);
    event.head.duration = range.end - range.start;
    selection->has_states = breakdown && event.head.type == EVENT_SPAN && event.head.pid &&
                            thread_state_of(&event) == THREAD_UNKNOWN &&
                            breakdown_split(breakdown, &event.head, selection->states);
}

/* A message's other end is looked for from `from` on, unless it is known. */
static void find_relatives(struct view_state *view, record_ref from)
{
    const struct store *store = view->model->store;
    struct selection *selection = &view->selection;
    record_ref ref = selection->ref;

    selection->ancestor_count = 0;
    while (selection->ancestor_count < ANCESTORS_MAX &&
           (ref = store_find(store, store_parent_id(store, ref), ref, ALL_TIME)) &&
           ref != selection->ref)
        selection->ancestors[selection->ancestor_count++] = ref;
    selection->child_count =
        store_children(store, selection->ref, selection->children, CHILDREN_MAX);
    selection->other_end = store_holds(store, selection->other_end)
                               ? store_latest(store, selection->other_end)
                               : message_other_end(store, selection->ref, from);
    split_by_state(view);
    selection->seen = store->end;
    selection->first = store->first;
    selection->seen_at = view->clock;
}

void navigate_select(struct view_state *view, record_ref ref)
{
    const struct store *store = view->model->store;
    struct selection *selection = &view->selection;

    ref = store_latest(store, ref);
    if (ref && ref == selection->ref)
        return;
    selection->ref = ref;
    selection->id = 0;
    selection->serial++;
    selection->has_kin = selection->has_children = false;
    selection->other_end = NO_RECORD;
    selection->ancestor_count = selection->child_count = 0;
    if (view->pane == PANE_DETAIL || view->pane == PANE_TREE)
        view->pane_row = view->pane_scroll = 0;
    if (!ref)
        return;
    if (store_record(store, ref)->type == EVENT_SPAN)
        selection->id = store_record(store, ref)->id;
    find_relatives(view, store->first);
    if (view->pane == PANE_TREE)
        view->pane_row = selection->ancestor_count;
}

void navigate_find_relatives(struct view_state *view)
{
    view->selection.other_end = NO_RECORD;
    find_relatives(view, view->model->store->first);
}

void navigate_carry_selection(struct view_state *view, const struct store *old)
{
    struct selection *selection = &view->selection;
    struct model *model = view->model;

    selection->seen = model->store->first;
    if (!selection->ref)
        return;
    for (size_t i = selection->ancestor_count; i-- > 0;)
        model_adopt(model, old, selection->ancestors[i]);
    selection->ref = model_adopt(model, old, selection->ref);
    if (selection->other_end)
        selection->other_end = model_adopt(model, old, selection->other_end);
    if (view->seek.query.past)
        view->seek.query.past = selection->ref;
    selection->has_children = false;
    find_relatives(view, model->store->first);
}

void navigate_keep_selection(struct view_state *view)
{
    const struct model *model = view->model;
    const struct store *store = model->store;
    struct selection *selection = &view->selection;

    if (!store_holds(store, selection->ref)) {
        selection->ref = store_find_since(store, selection->id, selection->seen);
        selection->ancestor_count = selection->child_count = 0;
        selection->seen = store->end;
        if (selection->ref)
            find_relatives(view, store->first);
        return;
    }

    record_ref latest = store_latest(store, selection->ref);
    bool is_due = !model->is_live || view->clock - selection->seen_at > SECOND / 2;
    if (latest != selection->ref || selection->first != store->first ||
        (selection->seen != store->end && is_due && !model->is_loading)) {
        record_ref from = latest == selection->ref ? selection->seen : store->first;
        selection->ref = latest;
        find_relatives(view, from);
    }
}

void navigate_select_at_cursor(struct view_state *view)
{
    const struct outline_line *line = outline_current(&view->outline);
    struct axis cell = {view_cursor_range(view).start, view->axis.step, 1};
    struct column_summary column = {0};

    /* Of a line of states, the first that is there: on a CPU counts for more than blocked. */
    for (int number = line->row;
         line->lane && number >= ROW_FIRST && row_line(number) == line->row && !column.count;
         number--)
        if (lane_row(line->lane, number) && line->host != NO_HOST)
            row_sample(lane_row(line->lane, number), &view->model->layout->timebase, &cell,
                       model_host_now(view->model, line->host), 0, &column);
    navigate_select(view, column.count ? column.longest : NO_RECORD);
}

record_ref navigate_selected_wait(const struct view_state *view)
{
    record_ref ref = view->selection.ref;

    if (!ref)
        return NO_RECORD;

    /* A live cursor is a little ahead of what has come. */
    int64_t time = min_i64(view->cursor, model_span_range(view->model, ref).end - 1);
    return waits_longest(view->model, ref, (struct time_range){time, time + view->axis.step})
               ?: waits_longest(view->model, ref, ALL_TIME);
}

void navigate_to_place(struct view_state *view, const struct event_place *place)
{
    struct time_range range = model_span_range(view->model, place->entry.ref);

    navigate_to_time(view, range.start);
    outline_go_to_lane(&view->outline, place->lane, place->row);
    navigate_select(view, place->entry.ref);
}

bool navigate_to_record(struct view_state *view, record_ref ref)
{
    int64_t cursor = view->cursor;
    struct axis axis = view->axis;
    struct event_place place;

    ref = store_latest(view->model->store, ref);
    if (!query_locate(view->model->layout, ref, &place)) {
        view_error(view, "%.*s is hidden or filtered out",
                   TEXT_ARGS(store_name(view->model->store, ref)));
        return false;
    }
    navigate_to_place(view, &place);
    /* A parent is usually under the cursor already, and its start may be far away. */
    if (range_holds(model_span_range(view->model, ref), cursor)) {
        view->cursor = cursor;
        view->axis = axis;
    }
    return true;
}

struct event_query navigate_query(const struct view_state *view, bool backwards)
{
    record_ref ref = view->selection.ref;
    struct event_query query = {.time = view->cursor, .backwards = backwards};

    if (ref && ranges_meet(model_span_range(view->model, ref), view_cursor_range(view))) {
        query.time = row_entry_of(&view->model->layout->timebase, ref).start;
        query.past = ref;
    }
    return query;
}

void navigate_after_layout(struct view_state *view)
{
    bool was_raw = view->was_raw;
    struct event_place place;

    view->was_raw = model_is_raw(view->model);
    if (!view->selection.ref)
        return;
    if (!query_locate(view->model->layout, view->selection.ref, &place)) {
        navigate_select(view, NO_RECORD);
        return;
    }

    struct time_range range = model_span_range(view->model, place.entry.ref);
    if (view->motion != MOTION_PAUSED)
        return;
    if (was_raw != view->was_raw && !range_holds(range, view->cursor))
        navigate_to_time(view, range.start);
    if (ranges_meet(range, view_cursor_range(view)))
        outline_go_to_lane(&view->outline, place.lane, place.row);
}

/* On raw clocks some hosts are ahead, and they are kept on the screen unless they are far off. */
static int64_t live_edge(const struct view_state *view)
{
    const struct model *model = view->model;
    int64_t ahead = model_extent(model).end - model->now;
    bool is_near = ahead < view->axis.step * view->axis.columns / 2;

    return model->now + (model_is_raw(model) && is_near ? ahead : 0);
}

static void replay(struct view_state *view, int64_t elapsed)
{
    int64_t end = model_extent(view->model).end;
    int last = view->axis.columns * 4 / 5;

    view->cursor = min_i64(end, view->cursor + (int64_t)(min_i64(elapsed, SECOND) * view->speed));
    if (!view->is_fitted && axis_column(&view->axis, view->cursor) > last)
        navigate_set_axis(view, view->axis.step, last);
    if (view->cursor == end)
        view->motion = MOTION_PAUSED;
}

void navigate_tick(struct view_state *view, int64_t elapsed)
{
    if (view->is_fitted)
        fit_axis(view, model_extent(view->model));
    if (view->motion == MOTION_REPLAYING)
        replay(view, elapsed);
    if (view->motion == MOTION_FOLLOWING) {
        view->cursor = time_clamp(live_edge(view));
        navigate_set_axis(view, view->axis.step, view->axis.columns - 1);
    }
}
