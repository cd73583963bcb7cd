#include "client/dashboard/state/view.h"

#include "client/trace/script.h"

#include <stdarg.h>

struct view_state *view_state_new(struct string_list metrics, const char *server_filter)
{
    struct view_state *view = must_calloc(1, sizeof *view);

    view->axis = (struct axis){0, SECOND, 1};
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

void view_attach(struct view_state *view, struct model *model)
{
    view->outline.model = view->model = model;
    view->wants &= WANTS_QUIT;
    view->source_serial = model->source_serial;
    view->layout_serial = model->layout_serial;
    view->selection = (struct selection){.serial = view->selection.serial + 1};
    view->mark_a = view->mark_b = view->pressed_at = NO_MARK;
    view->outline.place.is_set = false;
    view->outline.scroll = 0;
    view->seek.stage = SEEK_NONE;
    view->is_fitted = true;
    view->motion = model->is_live ? MOTION_FOLLOWING : MOTION_PAUSED;
    link_search_clear(&view->links);
    path_marks_clear(&view->critical);
    view_drop_survey(view);
    view->cursor = model_extent(model).start;
    view_lay_out(view);
    view_count_matches(view);
}

void view_state_free(struct view_state *view)
{
    view_drop_stats(view);
    view_drop_census(view);
    view_drop_survey(view);
    for (size_t i = 0; i < view->metrics.count; i++)
        free(view->metrics.items[i]);
    free(view->metrics.items);
    free(view->group);
    free(view->filter_text);
    free(view->server_filter);
    free(view->search);
    table_clear(&view->hidden_names);
    palette_set(&view->palette, "");
    filter_free(view->filter);
    pattern_clear(&view->pattern);
    link_search_clear(&view->links);
    path_marks_clear(&view->critical);
    found_runs_free(&view->runs.found);
    prompt_free(&view->prompt);
    outline_free(&view->outline);
    free(view);
}

static void set_message(struct view_state *view, bool is_error, const char *format,
                        va_list arguments)
{
    vsnprintf(view->message.message, sizeof view->message.message, format, arguments);
    view->message_is_error = is_error;
}

void view_inform(struct view_state *view, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    set_message(view, false, format, arguments);
    va_end(arguments);
}

void view_error(struct view_state *view, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    set_message(view, true, format, arguments);
    va_end(arguments);
}

static void lay_out(struct view_state *view)
{
    view_drop_census(view);
    model_lay_out(view->model, *view->group ? view->group : NULL,
                  (struct record_filter){view->filter, &view->hidden_names}, view->is_raw);
}

void view_lay_out(struct view_state *view)
{
    view_drop_stats(view);
    if (view->model)
        lay_out(view);
}

bool view_set_filter(struct view_state *view, const char *text, struct error *error)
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

void view_set_group(struct view_state *view, const char *field)
{
    free(view->group);
    view->group = must_strdup(field);
    view_lay_out(view);
}

void view_toggle_name(struct view_state *view, struct text name)
{
    table_toggle(&view->hidden_names, name);
    if (view->pane == PANE_LEGEND && view->model && !view->palette.field)
        lay_out(view); /* The legend counts hidden names too, so its counts stay valid. */
    else
        view_lay_out(view);
}

void view_show_all_names(struct view_state *view)
{
    table_clear(&view->hidden_names);
    view_lay_out(view);
}

void view_set_search(struct view_state *view, const char *text)
{
    free(view->search);
    view->search = must_strdup(text);
    pattern_set(&view->pattern, text);
    view->seek.stage = SEEK_NONE;
    view_drop_census(view);
    view_count_matches(view);
}

int view_metric_index(const struct view_state *view, const char *request)
{
    for (size_t i = 0; i < view->metrics.count; i++)
        if (!strcmp(view->metrics.items[i], request))
            return i;
    return -1;
}

void view_toggle_metric(struct view_state *view, const char *request)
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

void view_choose_path(struct view_state *view)
{
    const struct selection *selection = &view->selection;

    path_marks_choose(&view->critical, view->model->store,
                      selection->ancestor_count
                          ? selection->ancestors[selection->ancestor_count - 1]
                          : selection->ref);
}

bool view_wants_path(const struct view_state *view)
{
    return view->marks_path || (view->pane == PANE_CAUSES && view->pane_size != PANE_HIDDEN);
}

bool view_shows_path(const struct view_state *view)
{
    return view_wants_path(view) && view->critical.run_name;
}

struct link_subject view_link_subject(const struct view_state *view)
{
    const struct selection *selection = &view->selection;

    return (struct link_subject){selection->ref, selection->other_end, selection->children,
                                 selection->child_count, selection->seen};
}

struct time_range view_marked_range(const struct view_state *view)
{
    int64_t other = view->mark_b == NO_MARK ? view->cursor : view->mark_b;

    if (view->mark_a == NO_MARK)
        return NO_RANGE;
    return (struct time_range){min_i64(view->mark_a, other), max_i64(view->mark_a, other)};
}

struct time_range view_scope(const struct view_state *view)
{
    record_ref ref = view->selection.ref;

    if (view->mark_a != NO_MARK)
        return view_marked_range(view);
    if (ref && store_record(view->model->store, ref)->type == EVENT_SPAN)
        return model_span_range(view->model, ref);
    return axis_range(&view->axis);
}

struct time_range view_cursor_range(const struct view_state *view)
{
    int64_t start = time_floor(view->cursor, view->axis.step);

    return (struct time_range){start, start + view->axis.step - 1};
}

void pane_stats_free(struct pane_stats **stats)
{
    if (*stats) {
        profile_clear(&(*stats)->profile);
        tally_clear(&(*stats)->values);
    }
    free(*stats);
    *stats = NULL;
}

void view_drop_stats(struct view_state *view)
{
    pane_stats_free(&view->stats);
    pane_stats_free(&view->next_stats);
}

void view_drop_census(struct view_state *view)
{
    struct census *census = &view->census;

    for (uint32_t id = 0; id < table_limit(&census->lengths); id++)
        histogram_clear(table_value(&census->lengths, id));
    table_clear(&census->lengths);
    free(census->match_starts);
    *census = (struct census){.lengths.value_size = sizeof(struct histogram)};
}

static bool is_found_in(const struct pane_stats *stats, const struct store *store)
{
    return stats && stats->timebase.store == store;
}

void view_drop_results(struct view_state *view, const struct store *store)
{
    if (is_found_in(view->stats, store) || is_found_in(view->next_stats, store))
        view_drop_stats(view);
    if (view->critical.store == store)
        path_marks_clear(&view->critical);
}

void view_drop_survey(struct view_state *view)
{
    if (view->survey.store)
        view_drop_results(view, view->survey.store);
    store_free(view->survey.store);
    view->survey = (struct survey){NO_RANGE, .range = NO_RANGE};
}

struct text census_key(const struct event *event, struct buffer *scratch)
{
    scratch->length = 0;
    buffer_add_text(scratch, event->name);
    if (event_is_container(event))
        buffer_add_char(scratch, '\0');
    return buffer_text(scratch);
}

void view_count_matches(struct view_state *view)
{
    view->is_counting = view->model && *view->search && model_is_whole(view->model);
    if (!view->is_counting)
        return;
    view->matches = (struct match_count){.scan = store_scan_all(view->model->store, ALL_TIME),
                                         .until.start = TIME_MIN,
                                         .query = view->seek.query};
    if (view->selection.ref &&
        search_matches(&view->pattern, view->model->store, view->selection.ref))
        view->matches.until = row_entry_of(&view->model->layout->timebase, view->selection.ref);
}

struct time_range view_history_range(const struct view_state *view, int column)
{
    struct time_range all = model_extent(view->model);
    double width = ((double)(all.end - all.start) + 1) / view->axis.columns;

    return (struct time_range){all.start + (int64_t)(column * width),
                               all.start + max_i64(column * width, (column + 1) * width - 1)};
}
