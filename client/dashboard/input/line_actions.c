#include "client/dashboard/input/line_actions.h"

#include "client/dashboard/pane/panes.h"
#include "client/dashboard/state/navigate.h"

void act_line(struct view_state *view, int lines)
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

void act_page(struct view_state *view, int direction)
{
    act_line(view, direction * max_i64(1, view->geometry.lines_height - 2));
}

void act_fold(struct view_state *view, int unused)
{
    struct outline *outline = &view->outline;
    const struct outline_line *line = outline_current(outline);
    size_t first = outline->current;

    (void)unused;
    if (!line->can_fold && !line->chart)
        return;
    while (!outline->lines.items[first].is_first)
        first--;
    outline_go_to_line(outline, first);
    table_toggle(&outline->folded, outline_key(&view->outline, line->host, line->path));
}

void act_open(struct view_state *view, int unused)
{
    const struct outline_line *line = outline_current(&view->outline);
    const struct event_place *place = &view->selection.place;
    bool is_on_event = place->lane && place->lane == line->lane && place->row == line->row;

    if (view->pane_has_focus && panes[view->pane]->choose && view->geometry.pane_height) {
        panes[view->pane]->choose(view);
    } else if (is_on_event && !line->is_folded) {
        bool is_open = view->pane == PANE_DETAIL && view->pane_size == PANE_LARGE;
        pane_show(view, PANE_DETAIL);
        view->pane_size = is_open ? PANE_NORMAL : PANE_LARGE;
    } else {
        act_fold(view, unused);
    }
}

void act_fold_hosts(struct view_state *view, int unused)
{
    struct table *folded = &view->outline.folded;
    bool was_folded = table_has(folded, outline_key(&view->outline, 0, ""));

    (void)unused;
    for (size_t host = 0; host < view->model->host_count; host++)
        if (table_has(folded, outline_key(&view->outline, host, "")) == was_folded)
            table_toggle(folded, outline_key(&view->outline, host, ""));
}

void act_pin(struct view_state *view, int unused)
{
    const struct outline_line *line = outline_current(&view->outline);

    (void)unused;
    if (line->kind == LINE_LANE || line->kind == LINE_CHART)
        table_toggle(&view->outline.pinned, outline_key(&view->outline, line->host, line->path));
    else
        view_inform(view, "Only lanes and charts can be pinned.");
}

void act_order(struct view_state *view, int unused)
{
    (void)unused;
    view->outline.order = (view->outline.order + 1) % ORDER_KINDS;
    view_inform(view, "Lanes are sorted by %s.", lane_order_names[view->outline.order]);
}

void act_flow(struct view_state *view, int unused)
{
    (void)unused;
    if (!strcmp(view->group, GROUP_BY_FLOW))
        view_set_group(view, "");
    else if (view->model->shown->state_count)
        view_set_group(view, GROUP_BY_FLOW);
    else
        view_inform(view, "No thread states: trace the kernel's spans:thread and spans:process.");
}

void act_charts(struct view_state *view, int unused)
{
    struct outline *outline = &view->outline;

    (void)unused;
    if (outline->charts == CHARTS_AUTO)
        outline->charts = outline->has_all_charts ? CHARTS_FIRST : CHARTS_ALL;
    else
        outline->charts = outline->charts == CHARTS_NONE ? CHARTS_ALL : outline->charts + 1;
    view_inform(view, "Charts: %s.", chart_mode_names[outline->charts]);
}
