#include "client/dashboard/input/time_actions.h"

#include "client/dashboard/state/navigate.h"
#include "client/dashboard/state/update.h"

#include <math.h>

void act_pan(struct view_state *view, int direction)
{
    navigate_pan(view, direction * max_i64(1, view->axis.columns / 5));
}

void act_cursor(struct view_state *view, int columns)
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

void act_fit(struct view_state *view, int unused)
{
    (void)unused;
    if (view->mark_a != NO_MARK) {
        navigate_fit(view, view_marked_range(view));
    } else if (view->selection.ref) {
        struct time_range range = model_span_range(view->model, view->selection.ref);
        int64_t margin = range.end == range.start ? MILLISECOND : 0;
        navigate_fit(view, (struct time_range){range.start - margin, range.end + margin});
    } else {
        view_inform(view, "Select a span or mark a range first; 0 fits everything.");
    }
}

void act_fit_all(struct view_state *view, int unused)
{
    (void)unused;
    navigate_fit_all(view);
}

void act_mark(struct view_state *view, int unused)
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

void act_clear(struct view_state *view, int unused)
{
    (void)unused;
    view->pane_has_focus = view->pane_is_in_use = false;
    if (view->mark_a != NO_MARK)
        view->mark_a = view->mark_b = NO_MARK;
    else if (view->selection.ref)
        navigate_select(view, NO_RECORD);
    else
        view_set_search(view, "");
}

void act_play(struct view_state *view, int unused)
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

void act_speed(struct view_state *view, int direction)
{
    view->speed = fmin(fmax(ldexp(view->speed, direction), SPEED_MIN), SPEED_MAX);
    view_inform(view, "Archives replay at %gx.", view->speed);
}

void act_oldest(struct view_state *view, int unused)
{
    (void)unused;
    navigate_to_time(view, model_extent(view->model).start);
    navigate_set_axis(view, view->axis.step, 0);
}

void act_newest(struct view_state *view, int unused)
{
    (void)unused;
    navigate_to_time(view, model_extent(view->model).end);
    navigate_set_axis(view, view->axis.step, view->axis.columns - 1);
    if (view->model->is_live)
        view->motion = MOTION_FOLLOWING;
}

void act_raw(struct view_state *view, int unused)
{
    (void)unused;
    view->is_raw = !view->is_raw;
    view_lay_out(view);
}
