#include "client/dashboard/input/mouse_actions.h"

#include "client/dashboard/input/line_actions.h"
#include "client/dashboard/pane/panes.h"
#include "client/dashboard/state/navigate.h"

static int column_at(const struct view_state *view, int x)
{
    return x - view->geometry.label_width - 1;
}

static bool is_on_axis(const struct view_state *view, int x)
{
    return column_at(view, x) >= 0 && column_at(view, x) < view->axis.columns;
}

static int64_t time_at(const struct view_state *view, int x)
{
    int column = clamp_i64(column_at(view, x), 0, view->axis.columns - 1);

    return time_clamp(axis_time(&view->axis, column) + view->axis.step / 2);
}

static bool is_on_pane(const struct view_state *view, int y)
{
    return view->geometry.pane_height && y >= view->geometry.pane_y - 1 &&
           y < view->geometry.status_y;
}

static void turn_wheel(struct view_state *view, const struct user_input *input, int direction)
{
    if (is_on_pane(view, input->y)) {
        pane_move(view, direction);
    } else if (!is_on_axis(view, input->x)) {
        act_line(view, 3 * direction);
    } else {
        if (view->motion != MOTION_FOLLOWING &&
            axis_column(&view->axis, view->cursor) != column_at(view, input->x))
            navigate_to_time(view, time_at(view, input->x));
        navigate_zoom(view, -direction);
    }
}

static void press_on_line(struct view_state *view, int y, int x)
{
    struct outline *outline = &view->outline;

    if (y >= outline_rows_shown(outline, view->geometry.lines_height)) {
        if (y == view->geometry.lines_height - 1)
            act_page(view, 1);
        return;
    }
    outline_go_to_line(outline, outline_index_at(outline, y));
    if (column_at(view, x) < 0 && outline_current(outline)->is_first)
        act_fold(view, 0);
    else
        navigate_select_at_cursor(view);
}

static void press(struct view_state *view, int y, int x)
{
    const struct geometry *geometry = &view->geometry;

    if (is_on_pane(view, y)) {
        pane_click(view, y, x);
        return;
    }
    view->pane_has_focus = false;
    if (y == geometry->history_y && is_on_axis(view, x)) {
        navigate_to_time(view, view_history_range(view, column_at(view, x)).start);
        navigate_set_axis(view, view->axis.step, view->axis.columns / 2);
    }
    if (y < geometry->ruler_y || y >= geometry->lines_y + geometry->lines_height)
        return;
    if (is_on_axis(view, x)) {
        view->pressed_at = time_at(view, x);
        navigate_to_time(view, view->pressed_at);
    }
    if (y >= geometry->lines_y)
        press_on_line(view, y - geometry->lines_y, x);
}

/* A drag marks a range. */
static void release(struct view_state *view, int x)
{
    int64_t time = time_at(view, x);

    if (view->pressed_at != NO_MARK && view->pressed_at != time) {
        view->mark_a = min_i64(view->pressed_at, time);
        view->mark_b = max_i64(view->pressed_at, time);
        navigate_to_time(view, time);
    }
    view->pressed_at = NO_MARK;
}

void act_mouse(struct view_state *view, const struct user_input *input)
{
    if (input->key == INPUT_PRESS)
        press(view, input->y, input->x);
    else if (input->key == INPUT_RELEASE)
        release(view, input->x);
    else
        turn_wheel(view, input, input->key == INPUT_WHEEL_UP ? -1 : 1);
}
