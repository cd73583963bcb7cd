#include "client/dashboard/draw/header.h"

#include "client/dashboard/draw/labels.h"
#include "client/dashboard/state/navigate.h"

#include <inttypes.h>
#include <math.h>

#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

static void draw_motion(const struct canvas *canvas, struct area *area)
{
    const struct view_state *view = canvas->view;
    const struct model *model = canvas->model;
    int64_t behind = model->now - axis_range(canvas->axis).end;

    if (view->motion == MOTION_FOLLOWING)
        area_format(area, STYLE_RUNNING | STYLE_BOLD, "LIVE");
    else if (view->motion == MOTION_REPLAYING)
        area_format(area, STYLE_RUNNING | STYLE_BOLD, "REPLAY %gx", view->speed);
    else if (model->is_live)
        area_format(area, STYLE_WARNING | STYLE_BOLD, "PAUSED");
    else if (!model->is_loading)
        area_format(area, STYLE_BOLD, "ARCHIVE");
    if (model->is_live && view->motion != MOTION_FOLLOWING && behind >= SECOND)
        area_format(area, STYLE_WARNING, " (live +%s)",
                    format_round_duration(time_floor(behind, SECOND)).text);
    if (model->is_loading)
        area_format(area, STYLE_WARNING | STYLE_BOLD, "%sLOADING %d%%",
                    view->motion == MOTION_REPLAYING ? " " : "", (int)(model->progress * 100));
    if (model_is_raw(model))
        area_format(area, STYLE_WARNING | STYLE_BOLD, "  RAW CLOCKS");
    if (model->next_layout && !model->incoming && canvas->store->count > 0)
        area_format(area, STYLE_WARNING, "  arranging %d%%",
                    (int)(100.0 * (model->next_layout->next - canvas->store->first) /
                          (canvas->store->end - canvas->store->first)));
}

static void draw_title(const struct canvas *canvas)
{
    const struct model *model = canvas->model;
    struct area area = area_at(canvas->grid, 0, 1, canvas->grid->width - 2);
    struct loss_total all = {0};
    size_t troubled = 0;

    for (size_t i = 0; i < model->host_count; i++) {
        loss_total_add(&all, model->hosts[i].health.lost.records);
        all.uncounted += model->hosts[i].health.lost.uncounted;
        troubled += host_is_troubled(model->hosts[i].feed->state);
    }
    if (loss_total_is_any(&all))
        area_format_right(&area, STYLE_FAILURE | STYLE_BOLD, "  LOST %s", format_lost(&all).text);
    area_format(&area, STYLE_BOLD, "pmweave  ");
    draw_motion(canvas, &area);
    if (model->host_count > 1 && troubled)
        area_format_right(&area, STYLE_WARNING, "  %zu hosts, %zu unwell", model->host_count,
                          troubled);
    else if (model->host_count > 1)
        area_format_right(&area, STYLE_PLAIN, "  %zu hosts", model->host_count);
    if (*canvas->view->runs.shown.text)
        area_format(&area, STYLE_ACCENT, "  run %.*s %.20s", RUN_ID_SHORT,
                    canvas->view->runs.shown.text, canvas->view->runs.shown_name.text);
    area_format_right(&area, STYLE_PLAIN, "  view %s  %s/col",
                      format_round_duration(canvas->axis->step * canvas->axis->columns).text,
                      format_round_duration(canvas->axis->step).text);

    struct short_text date = format_date(canvas->view->cursor, "  %F %Z");
    if ((int)strlen(date.text) <= area_room(&area))
        area_text(&area, STYLE_PLAIN, text_of(date.text));
}

static void draw_setting(struct area *area, const char *label, const char *text)
{
    if (!*text)
        return;
    area_format(area, STYLE_FAINT, "%s", label);
    area_format(area, STYLE_ACCENT, "%s", text);
    area_text(area, STYLE_PLAIN, TEXT("   "));
}

static struct short_text format_matches(const struct view_state *view)
{
    const struct match_count *matches = &view->matches;
    const struct census *census = &view->census;

    if (!model_is_whole(view->model) && !census->is_complete)
        return format_short("(%" PRIu64 " found in %d%%)", census->matches,
                            (int)(100 * census->progress));
    if (!model_is_whole(view->model))
        return format_short("(%" PRIu64 " found)", census->matches);
    if (view->is_counting && matches->matches == 0)
        return format_short("(counting)");
    if (matches->rank && !view->is_counting)
        return format_short("(%" PRIu64 " of %" PRIu64 ")", matches->rank, matches->matches);
    return format_short("(%" PRIu64 "%s found)", matches->matches, view->is_counting ? "+" : "");
}

static void draw_filters(const struct canvas *canvas, int y)
{
    const struct view_state *view = canvas->view;
    struct area area = area_at(canvas->grid, y, 1, canvas->grid->width - 2);

    if (*view->search)
        draw_setting(&area, "search: ",
                     format_short("/%.30s %s", view->search, format_matches(view).text).text);
    if (view_shows_path(view))
        draw_setting(&area, "critical path: ",
                     format_short("≡ %s of %.30s", format_duration(view->critical.length).text,
                                  view->critical.run_name)
                         .text);
    else if (view_wants_path(view))
        draw_setting(&area, "critical path: ", view->critical.is_found ? "no spans" : "(finding)");
    draw_setting(&area, "filter: ", view->filter_text);
    draw_setting(&area, "server: ", view->server_filter);
    draw_setting(&area, "group: ", view->group);
    draw_setting(&area, "colour: ", view->palette.field ?: "");
    if (view->hidden_names.count)
        draw_setting(&area, "hidden names: ", format_count(view->hidden_names.count).text);
    if (view->outline.order != ORDER_START)
        draw_setting(&area, "sort: ", lane_order_names[view->outline.order]);
    area_format_right(&area, STYLE_FAINT, "buffer %s %s, %d%%",
                      format_count(canvas->store->count).text,
                      model_is_folded(canvas->model) ? "summaries" : "events",
                      (int)(100.0 * model_bytes(canvas->model) / canvas->model->memory_limit));
}

static void draw_history(const struct canvas *canvas, int y)
{
    const struct model *model = canvas->model;
    struct strip strip = strip_at(canvas, y);
    struct time_range all = model_extent(model), shown = axis_range(canvas->axis);
    int columns = canvas->axis->columns, first = -1, last = -1;
    double most = 0;
    bool has_failures;

    area_format(&strip.label, STYLE_FAINT, " history %s",
                format_duration(all.end - all.start).text);
    for (int i = 0; i < columns; i++)
        most = fmax(most, density_count(&model->density, view_history_range(canvas->view, i),
                                        &has_failures));
    for (int i = 0; i < columns; i++) {
        struct time_range range = view_history_range(canvas->view, i);
        double count = density_count(&model->density, range, &has_failures);
        bool is_shown = ranges_meet(range, shown);
        struct area area = area_part(strip.track, i, 1);
        if (is_shown) {
            first = first < 0 ? i : first;
            last = i;
        }
        area_glyph(&area,
                   has_failures ? STYLE_FAILURE
                   : is_shown   ? STYLE_ACCENT
                                : STYLE_FAINT,
                   count > 0 ? block_glyph((int)ceil(7 * sqrt(count / most))) : ' ');
    }
    if (first < 0)
        first = last = shown.end < all.start ? 0 : columns - 1;

    /* The brackets may take the place of the rules on either side. */
    struct area open = area_at(canvas->grid, y, strip.track.x + first - 1, 1);
    struct area close = area_at(canvas->grid, y, strip.track.x + last + 1, 1);
    area_glyph(&open, STYLE_BOLD, '[');
    area_glyph(&close, STYLE_BOLD, ']');
}

/* The least round length of time that is at least `length`. */
static int64_t tick_length(int64_t length)
{
    static const int64_t clock_ticks[] = {
        SECOND, 2 * SECOND, 5 * SECOND, 10 * SECOND, 15 * SECOND, 30 * SECOND,
        MINUTE, 2 * MINUTE, 5 * MINUTE, 10 * MINUTE, 15 * MINUTE, 30 * MINUTE,
        HOUR,   2 * HOUR,   3 * HOUR,   6 * HOUR,    12 * HOUR};

    if (length <= SECOND / 2)
        return navigate_step_for(length, 1);
    for (size_t i = 0; i < COUNT_OF(clock_ticks); i++)
        if (clock_ticks[i] >= length)
            return clock_ticks[i];
    return navigate_step_for((length + DAY - 1) / DAY, 1) * DAY;
}

static struct short_text format_tick(int64_t time, int64_t tick)
{
    if (tick >= DAY)
        return format_date(time, "%F");
    if (tick >= MINUTE)
        return format_date(time, (time + local_offset(time)) % DAY ? "%R" : "%F");
    if (tick >= SECOND || time % SECOND == 0)
        return format_time(time, SECOND);
    return format_short("%s", strchr(format_time(time, tick).text, '.'));
}

static void draw_ruler_mark(const struct canvas *canvas, struct area track, int64_t time,
                            uint32_t glyph)
{
    int column = axis_column(canvas->axis, time);
    struct area area = area_part(track, column, column < 0 ? 0 : 1);

    area_glyph(&area, STYLE_ACCENT | STYLE_BOLD, glyph);
}

static bool has_ruler_mark(const struct canvas *canvas, int first, int last)
{
    const struct view_state *view = canvas->view;
    struct time_range range = {axis_time(canvas->axis, first),
                               axis_time(canvas->axis, last + 1) - 1};

    return range_holds(range, view->cursor) || range_holds(range, view->mark_a) ||
           range_holds(range, view->mark_b);
}

static void draw_ruler(const struct canvas *canvas, int y)
{
    const struct view_state *view = canvas->view;
    const struct axis *axis = canvas->axis;
    struct strip strip = strip_at(canvas, y);
    struct time_range range = axis_range(axis), marked = view_marked_range(view);
    int64_t tick = tick_length(min_i64(axis->step, -TIME_EARLIEST / 64) * 14);
    int64_t zone = local_offset(range.start);
    int64_t first_tick = time_floor(range.start + zone + tick - 1, tick) - zone;

    if (tick < SECOND)
        area_format(&strip.label, STYLE_PLAIN, " %s", format_time(first_tick, SECOND).text);
    for (int i = 0; i < axis->columns; i++) {
        struct area area = area_part(strip.track, i, 1);
        bool is_marked =
            ranges_meet(marked, axis_range(&(struct axis){axis_time(axis, i), axis->step, 1}));
        area_glyph(&area, is_marked ? STYLE_ACCENT : STYLE_FAINT, is_marked ? U'━' : U'─');
    }
    for (int64_t time = first_tick; time <= range.end; time += tick) {
        struct area area = area_part(strip.track, axis_column(axis, time), axis->columns);
        struct short_text label = format_tick(time, tick);
        area_glyph(&area, STYLE_FAINT, U'┬');
        int first = area.x - strip.track.x, length = strlen(label.text);
        if (length <= area_room(&area) && !has_ruler_mark(canvas, first, first + length - 1))
            area_text(&area, STYLE_PLAIN, text_of(label.text));
    }
    draw_ruler_mark(canvas, strip.track, view->cursor, U'▼');
    draw_ruler_mark(canvas, strip.track, view->mark_a, 'A');
    draw_ruler_mark(canvas, strip.track, view->mark_b, 'B');

    struct short_text at = format_time(view->cursor, axis->step);
    size_t length = strlen(at.text);
    const char *point = strchr(at.text, '.');
    area_format_right(&strip.value, STYLE_ACCENT, "%s",
                      !point         ? at.text
                      : length == 12 ? point - 3
                                     : point + (length > 15));
}

void draw_header(const struct canvas *canvas)
{
    const struct geometry *geometry = &canvas->view->geometry;

    draw_title(canvas);
    if (geometry->filters_y >= 0)
        draw_filters(canvas, geometry->filters_y);
    if (geometry->history_y >= 0)
        draw_history(canvas, geometry->history_y);
    draw_ruler(canvas, geometry->ruler_y);
}
