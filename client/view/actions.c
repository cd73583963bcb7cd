#include "client/view/actions.h"

#include "client/store/messages.h"
#include "client/view/commands.h"
#include "client/view/navigate.h"
#include "client/view/overlay.h"
#include "client/view/pane.h"

#include <math.h>

enum {
    SEARCH_PATIENCE = 100000 /* events, which take about 15 ms */
};

void act_zoom(struct view *view, int steps)
{
    navigate_zoom(view, steps);
}

void act_pan(struct view *view, int direction)
{
    navigate_pan(view, direction * max_i64(1, view->axis.columns / 5));
}

void act_cursor(struct view *view, int columns)
{
    const struct axis *axis = &view->axis;
    int column = axis_column(axis, view->cursor);
    int inside = clamp_i64(column + columns, 0, axis->columns - 1) - column;

    navigate_to_time(view, view->cursor + inside * axis->step);
    if (inside != columns)
        navigate_pan(view, columns - inside);
    view->pane_has_focus = false;
    view_refresh(view);
    navigate_select_at_cursor(view);
}

void act_fit(struct view *view, int unused)
{
    (void)unused;
    if (view->mark_a != NO_MARK) {
        navigate_fit(view, view_marked_range(view));
    } else if (view->selection.ref) {
        struct time_range range = model_span_range(view->model, view->selection.ref);
        int64_t margin = range.end == range.start ? MILLISECOND : 0;
        navigate_fit(view, (struct time_range){range.start - margin, range.end + margin});
    } else {
        view_say(view, "Select a span or mark a range first; 0 fits everything.");
    }
}

void act_fit_all(struct view *view, int unused)
{
    (void)unused;
    navigate_fit_all(view);
}

void act_mark(struct view *view, int unused)
{
    (void)unused;
    navigate_pause(view);
    if (view->mark_a == NO_MARK || view->mark_b != NO_MARK) {
        view->mark_a = view->cursor;
        view->mark_b = NO_MARK;
    } else {
        view->mark_b = view->cursor;
    }
}

void act_clear(struct view *view, int unused)
{
    (void)unused;
    view->pane_has_focus = false;
    if (view->mark_a != NO_MARK)
        view->mark_a = view->mark_b = NO_MARK;
    else if (view->selection.ref)
        navigate_select(view, NO_RECORD);
    else
        view_set_search(view, "");
}

void act_play(struct view *view, int unused)
{
    struct time_range all = model_extent(view->model);

    (void)unused;
    if (view->motion != MOTION_PAUSED) {
        navigate_pause(view);
        return;
    }
    if (!view->model->is_live && (view->cursor >= all.end || view->cursor < all.start))
        navigate_to_time(view, all.start);
    view->motion = view->model->is_live ? MOTION_FOLLOWING : MOTION_REPLAYING;
}

void act_speed(struct view *view, int direction)
{
    view->speed = fmin(fmax(ldexp(view->speed, direction), SPEED_MIN), SPEED_MAX);
    view_say(view, "Archives replay at %gx.", view->speed);
}

void act_oldest(struct view *view, int unused)
{
    (void)unused;
    navigate_to_time(view, model_extent(view->model).start);
    navigate_set_axis(view, view->axis.step, 0);
}

void act_newest(struct view *view, int unused)
{
    (void)unused;
    navigate_to_time(view, model_extent(view->model).end);
    navigate_set_axis(view, view->axis.step, view->axis.columns - 1);
    if (view->model->is_live)
        view->motion = MOTION_FOLLOWING;
}

void act_raw(struct view *view, int unused)
{
    (void)unused;
    view->is_raw = !view->is_raw;
    view_lay_out(view);
}

/* Returns whether there is such an event. */
static bool go_by(struct view *view, const struct query *query)
{
    struct spot spot;

    if (!query_run(view->model->layout, query, &spot, 1) ||
        (query->patience && *query->patience < 0))
        return false;
    view->pane_has_focus = false;
    navigate_to_spot(view, &spot);
    return true;
}

/* Off a lane it looks in all, and then also behind the cursor: a live one has nothing ahead. */
void act_step(struct view *view, int direction)
{
    const struct line *line = outline_current(&view->outline);
    struct query query = navigate_query(view, direction < 0);

    if (!line->is_folded && line->host != NO_HOST) {
        query.lane = line->lane;
        query.row = line->row;
    }
    if (go_by(view, &query))
        return;
    query.backwards = !query.backwards;
    if (query.past || !go_by(view, &query))
        view_say(view, "Nothing %s on this line.", direction < 0 ? "earlier" : "later");
}

void act_parent(struct view *view, int unused)
{
    const struct selection *selection = &view->selection;

    (void)unused;
    if (selection->ancestor_count)
        navigate_to_record(view, selection->ancestors[0]);
    else if (selection->ref && store_parent_id(view->model->store, selection->ref))
        view_say(view, "Its parent is not among the events held.");
    else
        view_say(view, selection->ref ? "It has no parent." : "Select a span first.");
}

/* The child under the cursor is best, so that [ and ] undo each other. */
void act_child(struct view *view, int unused)
{
    const struct selection *selection = &view->selection;
    size_t best = selection->child_count;

    (void)unused;
    if (selection->child_count == 0) {
        view_say(view, selection->ref ? "It has no children." : "Select a span first.");
        return;
    }
    while (--best > 0)
        if (range_holds(model_span_range(view->model, selection->children[best]), view->cursor))
            break;
    navigate_to_record(view, selection->children[best]);
}

void act_other_end(struct view *view, int unused)
{
    const struct selection *selection = &view->selection;
    enum message_side side;

    (void)unused;
    if (!selection->ref || !message_side_of(view->model->store, selection->ref, &side))
        view_say(view, "Select an event with the field send or receive first.");
    else if (store_holds(view->model->store, selection->other_end))
        navigate_to_record(view, selection->other_end);
    else
        view_say(view, "The other end of this message is not among the events held.");
}

void act_critical(struct view *view, int unused)
{
    struct error error;

    (void)unused;
    if (view->critical.is_on)
        critical_clear(&view->critical);
    else if (!critical_find(&view->critical, view->model, view->selection.ref, &error))
        view_complain(view, "%s", error.message);
}

/* Returns false also if the query runs out of patience. */
static bool go_round(struct view *view, struct query query)
{
    if (go_by(view, &query))
        return true;
    query.time = query.backwards ? TIME_MAX : TIME_MIN;
    query.past = NO_RECORD;
    if (!go_by(view, &query))
        return false;
    view_say(view, "Went round to the %s.", query.backwards ? "end" : "start");
    return true;
}

/* A live view has nothing ahead of its cursor. */
static struct query search_from_here(const struct view *view, int direction)
{
    struct query query = navigate_query(view, direction < 0);

    query.backwards |= view->motion == MOTION_FOLLOWING && !query.past;
    return query;
}

/* A match that is far away is left to the census, so that keys are answered meanwhile. */
void act_match(struct view *view, int direction)
{
    struct query from = search_from_here(view, direction), query = from;
    int64_t patience = SEARCH_PATIENCE;

    if (!*view->search) {
        view_say(view, "Search with / first.");
        return;
    }
    query.pattern = &view->pattern;
    query.patience = &patience;
    view->is_searching = !go_round(view, query);
    view->census.query = from;
    view_count_matches(view);
    if (view->is_searching)
        view_say(view, "Searching…");
}

void act_failure(struct view *view, int direction)
{
    struct query query = search_from_here(view, direction);

    query.only_failures = true;
    if (!go_round(view, query))
        view_say(view, "No failures and no loss.");
}

void act_hide(struct view *view, int unused)
{
    struct text name = pane_marked_name(view);

    (void)unused;
    if (!name.length && view->selection.ref)
        name = store_name(view->model->store, view->selection.ref);
    if (name.length)
        view_toggle_name(view, name);
    else
        view_say(view, "Select a span, or a name in the legend, first.");
}

void act_show_all(struct view *view, int unused)
{
    (void)unused;
    table_clear(&view->hidden_names);
    view_lay_out(view);
}

void act_line(struct view *view, int lines)
{
    struct outline *outline = &view->outline;
    size_t last = outline->lines.count - 1;
    size_t index = clamp_i64((int64_t)outline->current + lines, 0, last);

    /* A chart is one stop, however tall. */
    while (outline->lines.items[index].chart && !outline->lines.items[index].is_first)
        if (lines > 0 && index < last)
            index++;
        else
            index--, lines = -1;
    view->pane_has_focus = false;
    outline_go_to_line(outline, index);
    navigate_select_at_cursor(view);
}

void act_page(struct view *view, int direction)
{
    act_line(view, direction * max_i64(1, view->plan.lines_height - 2));
}

void act_fold(struct view *view, int unused)
{
    struct outline *outline = &view->outline;
    const struct line *line = outline_current(outline);
    size_t first = outline->current;

    (void)unused;
    if (!line->can_fold && !line->chart)
        return;
    while (!outline->lines.items[first].is_first)
        first--;
    outline_go_to_line(outline, first);
    table_toggle(&outline->folded, outline_key(view, line->host, line->path));
}

void act_open(struct view *view, int unused)
{
    const struct line *line = outline_current(&view->outline);
    const struct spot *spot = &view->selection.spot;
    bool is_on_event = spot->lane && spot->lane == line->lane && spot->row == line->row;

    if (view->pane_has_focus && panes[view->pane]->choose && view->plan.pane_height) {
        panes[view->pane]->choose(view);
    } else if (is_on_event && !line->is_folded) {
        bool is_open = view->pane == PANE_DETAIL && view->pane_size == PANE_LARGE;
        pane_show(view, PANE_DETAIL);
        view->pane_size = is_open ? PANE_NORMAL : PANE_LARGE;
    } else {
        act_fold(view, unused);
    }
}

void act_fold_hosts(struct view *view, int unused)
{
    struct table *folded = &view->outline.folded;
    bool was_folded = table_has(folded, outline_key(view, 0, ""));

    (void)unused;
    for (size_t host = 0; host < view->model->host_count; host++)
        if (table_has(folded, outline_key(view, host, "")) == was_folded)
            table_toggle(folded, outline_key(view, host, ""));
}

void act_pin(struct view *view, int unused)
{
    const struct line *line = outline_current(&view->outline);

    (void)unused;
    if (line->kind == LINE_LANE || line->kind == LINE_CHART)
        table_toggle(&view->outline.pinned, outline_key(view, line->host, line->path));
    else
        view_say(view, "Only lanes and charts can be pinned.");
}

void act_order(struct view *view, int unused)
{
    (void)unused;
    view->outline.order = (view->outline.order + 1) % ORDER_KINDS;
    view_say(view, "Lanes are sorted by %s.", lane_order_names[view->outline.order]);
}

void act_flow(struct view *view, int unused)
{
    struct error error;

    (void)unused;
    if (!strcmp(view->group, GROUP_BY_FLOW))
        command_run(view, "group", "", &error);
    else if (view->model->state_count)
        command_run(view, "group", GROUP_BY_FLOW, &error);
    else
        view_say(view, "No thread states: trace the kernel's spans:thread and spans:process.");
}

void act_charts(struct view *view, int unused)
{
    struct outline *outline = &view->outline;

    (void)unused;
    if (outline->charts == CHARTS_AUTO)
        outline->charts = outline->has_all_charts ? CHARTS_FIRST : CHARTS_ALL;
    else
        outline->charts = outline->charts == CHARTS_NONE ? CHARTS_ALL : outline->charts + 1;
    view_say(view, "Charts: %s.", chart_mode_names[outline->charts]);
}

void act_pane(struct view *view, int direction)
{
    bool is_hidden = view->pane_size == PANE_HIDDEN;

    pane_show(view, (view->pane + PANE_COUNT + (is_hidden ? 0 : direction)) % PANE_COUNT);
    view->pane_has_focus = view->pane == PANE_LEGEND;
}

void act_pane_line(struct view *view, int lines)
{
    pane_move(view, lines);
}

void act_pane_size(struct view *view, int unused)
{
    (void)unused;
    view->pane_size = (view->pane_size + 1) % PANE_SIZE_COUNT;
}

void act_prompt(struct view *view, int kind)
{
    const struct {
        const char *label, *command, *text;
    } prompts[] = {
        [PROMPT_SEARCH] = {"/", "find", ""},
        [PROMPT_FILTER] = {"filter: ", "filter", view->filter_text},
        [PROMPT_SERVER] = {"server filter: ", "server", view->server_filter},
        [PROMPT_GROUP] = {"group by: ", "group", view->group},
        [PROMPT_COMMAND] = {":", NULL, ""},
    };

    prompt_open(&view->prompt, prompts[kind].label, prompts[kind].command, prompts[kind].text);
}

void act_overlay(struct view *view, int overlay)
{
    overlay_open(view, overlay);
}

void act_back(struct view *view, int unused)
{
    (void)unused;
    if (view->pane_size == PANE_LARGE)
        view->pane_size = PANE_NORMAL;
    else
        view->wants |= WANTS_QUIT;
}
