/* The lines above the timeline: the state, the filters, the history and the ruler. */
#include "client/dashboard/draw/draw.h"
#include "client/dashboard/state/navigate.h"

#include <inttypes.h>
#include <math.h>

#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

static void draw_motion(const struct frame *frame, struct pen *pen)
{
    const struct view *view = frame->view;
    const struct model *model = frame->model;
    int64_t behind = model->now - axis_range(frame->axis).end;

    if (view->motion == MOTION_FOLLOWING)
        pen_format(pen, STYLE_RUNNING | STYLE_BOLD, "LIVE");
    else if (view->motion == MOTION_REPLAYING)
        pen_format(pen, STYLE_RUNNING | STYLE_BOLD, "REPLAY %gx", view->speed);
    else if (model->is_live)
        pen_format(pen, STYLE_WARNING | STYLE_BOLD, "PAUSED");
    else if (!model->is_loading)
        pen_format(pen, STYLE_BOLD, "ARCHIVE");
    if (model->is_live && view->motion != MOTION_FOLLOWING && behind >= SECOND)
        pen_format(pen, STYLE_WARNING, " (live +%s)",
                   format_round_duration(time_floor(behind, SECOND)).text);
    if (model->is_loading)
        pen_format(pen, STYLE_WARNING | STYLE_BOLD, "%sLOADING %d%%",
                   view->motion == MOTION_REPLAYING ? " " : "", (int)(model->progress * 100));
    if (model->is_full || (!model->is_live && model->loaded.start != TIME_MIN))
        pen_format(pen, STYLE_WARNING, " in part");
    if (model_is_raw(model))
        pen_format(pen, STYLE_WARNING | STYLE_BOLD, "  RAW CLOCKS");
    if (model->next_layout && frame->store->count > 0)
        pen_format(pen, STYLE_WARNING, "  arranging %d%%",
                   (int)(100.0 * (model->next_layout->next - frame->store->first) /
                         (frame->store->end - frame->store->first)));
}

static void draw_title(const struct frame *frame)
{
    const struct model *model = frame->model;
    struct pen pen = pen_at(frame->grid, 0, 1, frame->grid->width - 2);
    struct health all = {0};
    size_t troubled = 0;

    for (size_t i = 0; i < model->host_count; i++) {
        all.lost += model->hosts[i].health.lost;
        all.lost_uncounted |= model->hosts[i].health.lost_uncounted;
        troubled += host_is_troubled(model->hosts[i].feed->state);
    }
    if (all.lost || all.lost_uncounted)
        pen_format_right(&pen, STYLE_FAILURE | STYLE_BOLD, "  LOST %s", format_lost(&all).text);
    pen_format(&pen, STYLE_BOLD, "pmweave  ");
    draw_motion(frame, &pen);
    if (model->host_count > 1 && troubled)
        pen_format_right(&pen, STYLE_WARNING, "  %zu hosts, %zu unwell", model->host_count,
                         troubled);
    else if (model->host_count > 1)
        pen_format_right(&pen, STYLE_PLAIN, "  %zu hosts", model->host_count);
    pen_format_right(&pen, STYLE_PLAIN, "  view %s  %s/col",
                     format_round_duration(frame->axis->step * frame->axis->columns).text,
                     format_round_duration(frame->axis->step).text);

    struct short_text date = format_date(frame->view->cursor, "  %F %Z");
    if ((int)strlen(date.text) <= pen_room(&pen))
        pen_text(&pen, STYLE_PLAIN, text_of(date.text));
}

static void draw_setting(struct pen *pen, const char *label, const char *text)
{
    if (!*text)
        return;
    pen_format(pen, STYLE_FAINT, "%s", label);
    pen_format(pen, STYLE_ACCENT, "%s", text);
    pen_text(pen, STYLE_PLAIN, TEXT("   "));
}

static struct short_text format_matches(const struct view *view)
{
    const struct census *census = &view->census;

    if (view->is_counting && census->matches == 0)
        return format_short("(counting)");
    if (census->rank && !view->is_counting)
        return format_short("(%" PRIu64 " of %" PRIu64 ")", census->rank, census->matches);
    return format_short("(%" PRIu64 "%s found)", census->matches, view->is_counting ? "+" : "");
}

static void draw_filters(const struct frame *frame, int y)
{
    const struct view *view = frame->view;
    struct pen pen = pen_at(frame->grid, y, 1, frame->grid->width - 2);

    if (*view->search)
        draw_setting(&pen, "search: ",
                     format_short("/%.36s %s", view->search, format_matches(view).text).text);
    if (view->critical.is_on)
        draw_setting(&pen, "critical path: ",
                     format_short("≡ %s", format_duration(view->critical.length).text).text);
    draw_setting(&pen, "filter: ", view->filter_text);
    draw_setting(&pen, "server: ", view->server_filter);
    draw_setting(&pen, "group: ", view->group);
    if (view->hidden_names.count)
        draw_setting(&pen, "hidden names: ", format_count(view->hidden_names.count).text);
    if (view->outline.order != ORDER_START)
        draw_setting(&pen, "sort: ", lane_order_names[view->outline.order]);
    pen_format_right(&pen, STYLE_FAINT, "buffer %s events, %d%%",
                     format_count(frame->store->count).text,
                     (int)(100.0 * model_bytes(frame->model) / frame->model->memory_limit));
}

struct time_range history_range(const struct view *view, int column)
{
    struct time_range all = model_extent(view->model);
    double width = ((double)(all.end - all.start) + 1) / view->axis.columns;

    return (struct time_range){all.start + (int64_t)(column * width),
                               all.start + max_i64(column * width, (column + 1) * width - 1)};
}

static void draw_history(const struct frame *frame, int y)
{
    const struct model *model = frame->model;
    struct strip strip = strip_at(frame, y);
    struct time_range all = model_extent(model), shown = axis_range(frame->axis);
    int columns = frame->axis->columns, first = -1, last = -1;
    double most = 0;
    bool has_failures;

    pen_format(&strip.label, STYLE_FAINT, " history %s", format_duration(all.end - all.start).text);
    for (int i = 0; i < columns; i++)
        most = fmax(most,
                    density_count(&model->density, history_range(frame->view, i), &has_failures));
    for (int i = 0; i < columns; i++) {
        struct time_range range = history_range(frame->view, i);
        double count = density_count(&model->density, range, &has_failures);
        bool is_shown = ranges_meet(range, shown);
        struct pen pen = track_part(strip.track, i, 1);
        if (is_shown) {
            first = first < 0 ? i : first;
            last = i;
        }
        pen_glyph(&pen,
                  has_failures ? STYLE_FAILURE
                  : is_shown   ? STYLE_ACCENT
                               : STYLE_FAINT,
                  count > 0 ? block_glyph((int)ceil(7 * sqrt(count / most))) : ' ');
    }
    if (first < 0)
        first = last = shown.end < all.start ? 0 : columns - 1;

    /* The brackets may take the place of the rules on either side. */
    struct pen open = pen_at(frame->grid, y, strip.track.x + first - 1, 1);
    struct pen close = pen_at(frame->grid, y, strip.track.x + last + 1, 1);
    pen_glyph(&open, STYLE_BOLD, '[');
    pen_glyph(&close, STYLE_BOLD, ']');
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

static void draw_ruler_mark(const struct frame *frame, struct pen track, int64_t time,
                            uint32_t glyph)
{
    int column = axis_column(frame->axis, time);
    struct pen pen = track_part(track, column, column < 0 ? 0 : 1);

    pen_glyph(&pen, STYLE_ACCENT | STYLE_BOLD, glyph);
}

static bool has_ruler_mark(const struct frame *frame, int first, int last)
{
    const struct view *view = frame->view;
    struct time_range range = {axis_time(frame->axis, first), axis_time(frame->axis, last + 1) - 1};

    return range_holds(range, view->cursor) || range_holds(range, view->mark_a) ||
           range_holds(range, view->mark_b);
}

static void draw_ruler(const struct frame *frame, int y)
{
    const struct view *view = frame->view;
    const struct axis *axis = frame->axis;
    struct strip strip = strip_at(frame, y);
    struct time_range range = axis_range(axis), marked = view_marked_range(view);
    int64_t tick = tick_length(min_i64(axis->step, -TIME_EARLIEST / 64) * 14);
    int64_t zone = local_offset(range.start);
    int64_t first_tick = time_floor(range.start + zone + tick - 1, tick) - zone;

    if (tick < SECOND)
        pen_format(&strip.label, STYLE_PLAIN, " %s", format_time(first_tick, SECOND).text);
    for (int i = 0; i < axis->columns; i++) {
        struct pen pen = track_part(strip.track, i, 1);
        bool is_marked =
            ranges_meet(marked, axis_range(&(struct axis){axis_time(axis, i), axis->step, 1}));
        pen_glyph(&pen, is_marked ? STYLE_ACCENT : STYLE_FAINT, is_marked ? U'━' : U'─');
    }
    for (int64_t time = first_tick; time <= range.end; time += tick) {
        struct pen pen = track_part(strip.track, axis_column(axis, time), axis->columns);
        struct short_text label = format_tick(time, tick);
        pen_glyph(&pen, STYLE_FAINT, U'┬');
        int first = pen.x - strip.track.x, length = strlen(label.text);
        if (length <= pen_room(&pen) && !has_ruler_mark(frame, first, first + length - 1))
            pen_text(&pen, STYLE_PLAIN, text_of(label.text));
    }
    draw_ruler_mark(frame, strip.track, view->cursor, U'▼');
    draw_ruler_mark(frame, strip.track, view->mark_a, 'A');
    draw_ruler_mark(frame, strip.track, view->mark_b, 'B');

    struct short_text at = format_time(view->cursor, axis->step);
    size_t length = strlen(at.text);
    const char *point = strchr(at.text, '.');
    pen_format_right(&strip.value, STYLE_ACCENT, "%s",
                     !point         ? at.text
                     : length == 12 ? point - 3
                                    : point + (length > 15));
}

void draw_header(const struct frame *frame)
{
    const struct plan *plan = &frame->view->plan;

    draw_title(frame);
    if (plan->filters_y >= 0)
        draw_filters(frame, plan->filters_y);
    if (plan->history_y >= 0)
        draw_history(frame, plan->history_y);
    draw_ruler(frame, plan->ruler_y);
}
