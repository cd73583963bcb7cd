#include "client/dashboard/state/update.h"

#include "client/dashboard/state/navigate.h"
#include "client/dashboard/state/outline_build.h"

#define LIVE_WINDOW (15 * SECOND)

enum {
    MANY_HOSTS = 5 /* this many or more start folded, if they would not fit */
};

static bool has_filters(const struct view_state *view)
{
    return *view->filter_text || *view->server_filter || *view->search || *view->group ||
           view->palette.field || view->hidden_names.count || view_wants_path(view);
}

static struct geometry make_geometry(const struct view_state *view, int width, int height,
                                     enum pane_size pane_size)
{
    struct geometry geometry = {.width = width, .height = height, .filters_y = -1, .history_y = -1};
    int y = 1;

    geometry.label_width = clamp_i64(width / 5, min_i64(12, width / 3), 28);
    geometry.value_width = width >= 60 ? 9 : 0;
    if (height >= 30 || (height >= 10 && has_filters(view)))
        geometry.filters_y = y++;
    if (height >= 14)
        geometry.history_y = y++;
    geometry.ruler_y = y++;
    geometry.lines_y = y;
    geometry.status_y = height - (height >= 30 ? 2 : 1);

    int room = geometry.status_y - y;
    if (pane_size == PANE_LARGE && room >= 6)
        geometry.pane_height = room * 2 / 3;
    else if (pane_size == PANE_NORMAL && room >= 12)
        geometry.pane_height = clamp_i64(room / 4, 5, 12);
    geometry.pane_y = geometry.status_y - geometry.pane_height;
    geometry.lines_height = max_i64(0, room - geometry.pane_height - (geometry.pane_height > 0));
    return geometry;
}

static void fold_many_hosts(struct view_state *view)
{
    size_t count = view->model->host_count;

    if (count < MANY_HOSTS || 3 * count <= (size_t)view->geometry.lines_height ||
        view->outline.folded.count)
        return;
    for (size_t host = 0; host < count; host++)
        table_add(&view->outline.folded, outline_key(&view->outline, host, ""), NULL);
}

static void resize(struct view_state *view, int width, int height)
{
    bool is_first = view->geometry.width == 0;
    int column = axis_column(&view->axis, view->cursor), before = view->axis.columns;

    view->geometry = make_geometry(view, width, height, view->pane_size);
    view->axis.columns =
        max_i64(1, width - view->geometry.label_width - view->geometry.value_width - 2);
    if (is_first)
        fold_many_hosts(view);
    if (is_first && view->motion == MOTION_FOLLOWING) {
        view->is_fitted = false;
        view->axis.step = navigate_step_for(LIVE_WINDOW, view->axis.columns);
    } else if (before != view->axis.columns) {
        navigate_set_axis(
            view, view->axis.step,
            clamp_i64((int64_t)column * view->axis.columns / before, 0, view->axis.columns - 1));
    }
}

/* When the model has replaced its store or layout, the selection must be found in the new one. */
static void follow_model(struct view_state *view)
{
    struct model *model = view->model;

    if (view->source_serial != model->source_serial) {
        view->source_serial = model->source_serial;
        view->selection = (struct selection){.id = view->selection.id,
                                             .serial = view->selection.serial + 1,
                                             .seen = model->store->first};
        view->seek.query.past = NO_RECORD;
        view_drop_census(view);
        view_drop_survey(view);
    }
    if (model->outgoing) {
        navigate_carry_selection(view, model->outgoing->store);
        view_drop_results(view, model->outgoing->store);
        link_search_clear(&view->links);
        model_drop_outgoing(model);
        if (model_is_whole(model))
            view_drop_survey(view);
    }
    navigate_keep_selection(view);
    if (view->layout_serial != model->layout_serial) {
        view->layout_serial = model->layout_serial;
        if (view->stats && view->stats->timebase.raw != model_is_raw(model))
            view_drop_stats(view);
        view_count_matches(view);
        navigate_after_layout(view);
    }
}

static void build_outline(struct view_state *view)
{
    outline_build(
        &view->outline, axis_range(&view->axis),
        (struct string_list){(const char *const *)view->metrics.items, view->metrics.count},
        view->geometry.lines_height);
}

/* Once the pane has had something to show it stays, or each move would shift the lines. */
static void fit_lines(struct view_state *view)
{
    struct geometry *geometry = &view->geometry;
    size_t scroll = view->outline.scroll;

    view->pane_is_in_use |= view->selection.ref || view->mark_a != NO_MARK;
    build_outline(view);
    if (view->pane_is_in_use || view->pane != PANE_DETAIL || view->pane_size != PANE_NORMAL ||
        !geometry->pane_height || view->outline.lines.count <= (size_t)geometry->lines_height)
        return;
    *geometry = make_geometry(view, geometry->width, geometry->height, PANE_HIDDEN);
    view->outline.scroll = scroll;
    build_outline(view);
}

void view_update(struct view_state *view, int width, int height, int64_t clock)
{
    int64_t elapsed = clock - view->clock;

    view->clock = clock;
    resize(view, width, height);
    follow_model(view);
    navigate_tick(view, elapsed);
    if (!view->selection.ref ||
        !query_locate(view->model->layout, view->selection.ref, &view->selection.place))
        view->selection.place.lane = NULL;
    fit_lines(view);
}

void view_refresh(struct view_state *view)
{
    view_update(view, view->geometry.width, view->geometry.height, view->clock);
}
