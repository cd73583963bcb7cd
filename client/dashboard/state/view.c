#include "client/dashboard/state/view.h"

#include "client/dashboard/state/navigate.h"

#include <stdarg.h>

#define LIVE_WINDOW (15 * SECOND)

enum {
    CROWD = 5 /* so many hosts start folded, if they would not fit */
};

struct view *view_new(struct string_list metrics, const char *server_filter)
{
    struct view *view = must_calloc(1, sizeof *view);

    view->axis = (struct axis){0, SECOND, 1};
    view->mark_a = view->mark_b = view->pressed_at = NO_MARK;
    view->is_fitted = true;
    view->speed = 1;
    view->group = must_strdup("");
    view->filter_text = must_strdup("");
    view->search = must_strdup("");
    view->server_filter = must_strdup(server_filter ? server_filter : "");
    for (size_t i = 0; i < metrics.count; i++)
        if (view_metric_index(view, metrics.items[i]) < 0)
            view_toggle_metric(view, metrics.items[i]);
    for (size_t i = 0; metrics.count == 0 && i <= SUM_COUNT; i++)
        view_toggle_metric(view, i < SUM_COUNT ? sums[i].name : GAUGES_METRIC);
    return view;
}

void view_attach(struct view *view, struct model *model)
{
    view->model = model;
    view->wants = 0;
    if (model->is_live)
        view->motion = MOTION_FOLLOWING;
    view->cursor = model_extent(model).start;
    view_lay_out(view);
}

void view_free(struct view *view)
{
    view_drop_stats(view);
    for (size_t i = 0; i < view->metrics.count; i++)
        free(view->metrics.items[i]);
    free(view->metrics.items);
    free(view->group);
    free(view->filter_text);
    free(view->server_filter);
    free(view->search);
    table_clear(&view->hidden_names);
    filter_free(view->filter);
    pattern_clear(&view->pattern);
    critical_clear(&view->critical);
    prompt_free(&view->prompt);
    outline_free(&view->outline);
    free(view);
}

static void set_message(struct view *view, bool is_error, const char *format, va_list arguments)
{
    vsnprintf(view->message.message, sizeof view->message.message, format, arguments);
    view->message_is_error = is_error;
}

void view_say(struct view *view, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    set_message(view, false, format, arguments);
    va_end(arguments);
}

void view_complain(struct view *view, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    set_message(view, true, format, arguments);
    va_end(arguments);
}

static void lay_out(struct view *view)
{
    model_lay_out(view->model, *view->group ? view->group : NULL,
                  (struct sieve){view->filter, &view->hidden_names}, view->is_raw);
}

void view_lay_out(struct view *view)
{
    view_drop_stats(view);
    if (view->model)
        lay_out(view);
}

bool view_set_filter(struct view *view, const char *text, struct error *error)
{
    struct filter *filter = NULL;

    if (*text && !(filter = filter_compile(text, error)))
        return false;
    filter_free(view->filter);
    view->filter = filter;
    free(view->filter_text);
    view->filter_text = must_strdup(text);
    view_lay_out(view);
    return true;
}

void view_toggle_name(struct view *view, struct text name)
{
    table_toggle(&view->hidden_names, name);
    if (view->pane == PANE_LEGEND && view->model)
        lay_out(view); /* The legend counts hidden names too, so it stands. */
    else
        view_lay_out(view);
}

void view_set_search(struct view *view, const char *text)
{
    free(view->search);
    view->search = must_strdup(text);
    pattern_set(&view->pattern, text);
    view_count_matches(view);
}

int view_metric_index(const struct view *view, const char *request)
{
    for (size_t i = 0; i < view->metrics.count; i++)
        if (!strcmp(view->metrics.items[i], request))
            return i;
    return -1;
}

void view_toggle_metric(struct view *view, const char *request)
{
    int at = view_metric_index(view, request);

    view->wants |= WANTS_METRICS;
    if (at < 0) {
        *ARRAY_PUSH(view->metrics) = must_strdup(request);
        return;
    }
    free(view->metrics.items[at]);
    view->metrics.count =
        at + array_drop(view->metrics.items + at, view->metrics.count - at, 1, sizeof(char *));
}

struct time_range view_marked_range(const struct view *view)
{
    int64_t other = view->mark_b == NO_MARK ? view->cursor : view->mark_b;

    if (view->mark_a == NO_MARK)
        return NO_RANGE;
    return (struct time_range){min_i64(view->mark_a, other), max_i64(view->mark_a, other)};
}

struct time_range view_scope(const struct view *view)
{
    record_ref ref = view->selection.ref;

    if (view->mark_a != NO_MARK)
        return view_marked_range(view);
    if (ref && store_record(view->model->store, ref)->type == EVENT_SPAN)
        return model_span_range(view->model, ref);
    return axis_range(&view->axis);
}

struct time_range view_cursor_range(const struct view *view)
{
    int64_t start = time_floor(view->cursor, view->axis.step);

    return (struct time_range){start, start + view->axis.step - 1};
}

static bool has_filters(const struct view *view)
{
    return *view->filter_text || *view->server_filter || *view->search || *view->group ||
           view->hidden_names.count || view->critical.is_on;
}

static struct plan make_plan(const struct view *view, int width, int height)
{
    struct plan plan = {.width = width, .height = height, .filters_y = -1, .history_y = -1};
    int y = 1;

    plan.label_width = clamp_i64(width / 5, min_i64(12, width / 3), 28);
    plan.value_width = width >= 60 ? 9 : 0;
    if (height >= 30 || (height >= 10 && has_filters(view)))
        plan.filters_y = y++;
    if (height >= 14)
        plan.history_y = y++;
    plan.ruler_y = y++;
    plan.lines_y = y;
    plan.status_y = height - (height >= 30 ? 2 : 1);

    int room = plan.status_y - y;
    if (view->pane_size == PANE_LARGE && room >= 6)
        plan.pane_height = room * 2 / 3;
    else if (view->pane_size == PANE_NORMAL && room >= 12)
        plan.pane_height = clamp_i64(room / 4, 5, 12);
    plan.pane_y = plan.status_y - plan.pane_height;
    plan.lines_height = max_i64(0, room - plan.pane_height - (plan.pane_height > 0));
    return plan;
}

static void fold_crowd(struct view *view)
{
    size_t count = view->model->host_count;

    if (count < CROWD || 3 * count <= (size_t)view->plan.lines_height || view->outline.folded.count)
        return;
    for (size_t host = 0; host < count; host++)
        table_add(&view->outline.folded, outline_key(view, host, ""), NULL);
}

static void resize(struct view *view, int width, int height)
{
    bool is_first = view->plan.width == 0;
    int column = axis_column(&view->axis, view->cursor), before = view->axis.columns;

    view->plan = make_plan(view, width, height);
    view->axis.columns = max_i64(1, width - view->plan.label_width - view->plan.value_width - 2);
    if (is_first)
        fold_crowd(view);
    if (is_first && view->motion == MOTION_FOLLOWING) {
        view->is_fitted = false;
        view->axis.step = navigate_step_for(LIVE_WINDOW, view->axis.columns);
    } else if (before != view->axis.columns) {
        navigate_set_axis(
            view, view->axis.step,
            clamp_i64((int64_t)column * view->axis.columns / before, 0, view->axis.columns - 1));
    }
}

/* Layouts and stores are replaced under the view, which then has to find its things again. */
static void follow_model(struct view *view)
{
    const struct model *model = view->model;

    if (view->store_serial != model->store_serial) {
        view->store_serial = model->store_serial;
        view->selection = (struct selection){.id = view->selection.id, .seen = model->store->first};
        view_drop_stats(view);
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

void view_update(struct view *view, int width, int height, int64_t clock)
{
    int64_t elapsed = clock - view->clock;

    view->clock = clock;
    resize(view, width, height);
    follow_model(view);
    navigate_tick(view, elapsed);
    if (!view->selection.ref ||
        !query_locate(view->model->layout, view->selection.ref, &view->selection.spot))
        view->selection.spot.lane = NULL;
    outline_build(view);
}

void view_refresh(struct view *view)
{
    view_update(view, view->plan.width, view->plan.height, view->clock);
}
