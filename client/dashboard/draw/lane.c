/* One row of a lane: bars for spans that are wide enough, shades where they merge, and points. */
#include "client/dashboard/draw/draw.h"

#include <math.h>

enum {
    /* A summary of many lanes draws this many exactly, and the rest in steps of a few columns. */
    EXACT_ROWS = 16,
    COARSE_GRAIN = 8,
};

static bool is_relative(const struct frame *frame, record_ref ref)
{
    const struct selection *selection = &frame->view->selection;

    if (!selection->ref)
        return false;
    for (size_t i = 0; i < selection->ancestor_count; i++)
        if (selection->ancestors[i] == ref)
            return true;
    if (ref == selection->other_end)
        return true;
    return selection->id && store_parent_id(frame->store, ref) == selection->id;
}

static bool is_match(const struct frame *frame, record_ref ref)
{
    return search_matches(&frame->view->pattern, frame->store, ref);
}

/* How a span is drawn between its ends. */
struct bar {
    unsigned style, text_style;
    uint32_t first, fill, last; /* the last may be 0, to leave its place to the name */
};

/* The underline keeps bars of one colour apart from those below. */
static struct bar filled_bar(unsigned colour, bool is_selected, bool is_kin)
{
    unsigned style = is_selected ? STYLE_REVERSE | STYLE_BOLD
                                 : colour | STYLE_FILLED | (is_kin ? STYLE_BOLD : 0);

    style |= STYLE_UNDERLINE;
    return (struct bar){style, style, U'▏', is_kin ? U'═' : ' ', 0};
}

static struct bar outlined_bar(unsigned colour, bool is_selected, bool is_kin)
{
    if (is_selected)
        return (struct bar){colour, colour | STYLE_REVERSE, U'█', U'█', U'█'};
    if (is_kin)
        return (struct bar){colour | STYLE_BOLD, colour | STYLE_BOLD, '[', U'═', ']'};
    return (struct bar){colour, colour, '[', U'━', ']'};
}

/* Marks where, within a bar, the span itself was on the critical path. */
static void draw_critical(const struct frame *frame, struct pen pen, record_ref ref, unsigned style)
{
    const struct axis *axis = frame->axis;
    int64_t shift =
        store_record(frame->store, ref)->time - model_span_range(frame->model, ref).start;

    for (int column = pen.x - frame->view->plan.label_width - 1; pen_room(&pen) > 0; column++) {
        struct time_range range = {axis_time(axis, column) + shift,
                                   axis_time(axis, column + 1) - 1 + shift};
        struct pen cell = pen_take(&pen, 1);
        if (critical_meets(&frame->view->critical, store_record(frame->store, ref)->id, range))
            pen_glyph(&cell, style, U'≡');
    }
}

/* While the critical path is marked, all that is not on it is faint. */
static unsigned colour_of(const struct frame *frame, record_ref ref)
{
    const struct critical *critical = &frame->view->critical;

    if (critical->is_on && !critical_has(critical, store_record(frame->store, ref)->id))
        return STYLE_FAINT;
    return record_style(frame->store, ref);
}

static void draw_bar(const struct frame *frame, struct pen pen, record_ref ref)
{
    const struct record *record = store_record(frame->store, ref);
    struct time_range range = model_span_range(frame->model, ref), shown = axis_range(frame->axis);
    bool is_selected = ref == frame->view->selection.ref;
    struct bar bar = (pen.grid->has_fills ? filled_bar : outlined_bar)(
        colour_of(frame, ref), is_selected, is_relative(frame, ref));

    if (range.start < shown.start)
        bar.first = U'◂';
    if (range.end > shown.end + 1 || record->is_open)
        bar.last = U'▸';
    else if (record->state == SPAN_UNFINISHED)
        bar.last = '?';
    if (!is_selected && is_match(frame, ref))
        bar.text_style = STYLE_WARNING | STYLE_REVERSE;
    if (bar.last) {
        pen.end--;
        pen_glyph(&(struct pen){pen.grid, pen.y, pen.end, pen.end + 1}, bar.style, bar.last);
    }
    pen_glyph(&pen, bar.style, bar.first);
    if (record->has_bad_status)
        pen_glyph(&pen, bar.text_style, '!');
    if (!pen.grid->has_fills || pen_room(&pen) > 1)
        pen_text(&pen, bar.text_style,
                 grid_text_prefix(pen.grid, record_label(frame->store, ref), pen_room(&pen)));

    struct pen rest = pen;
    pen_fill(&pen, bar.style, bar.fill);
    if (frame->view->critical.is_on)
        draw_critical(frame, rest, ref, bar.style);
}

/* One short span is a sliver, which leans towards the column where it goes on; more are a shade. */
static uint32_t glyph_for(const struct frame *frame, const struct column *column)
{
    double occupancy = (double)column->busy / frame->axis->step;
    bool goes_on = column + 1 < frame->columns + frame->axis->columns && column[1].count &&
                   column[1].longest == column->longest;

    if (column->failures == column->count)
        return '!';
    if (column->count > 1 || occupancy >= 1)
        return occupancy < 1.0 / 3 ? U'░' : occupancy < 2.0 / 3 ? U'▒' : U'▓';
    if (goes_on)
        return occupancy < 0.25 ? U'▕' : U'▐';
    return U'▏' - clamp_i64((int64_t)(occupancy * 8), 1, 5);
}

static void draw_merged(const struct frame *frame, struct pen pen, const struct column *column)
{
    unsigned style = label_style(frame->store, column->longest);

    if (colour_of(frame, column->longest) == STYLE_FAINT)
        style = STYLE_FAINT;
    if (column->failures)
        style = STYLE_FAILURE | (column->failures < column->count ? STYLE_UNDERLINE : 0);
    else if (is_match(frame, column->longest))
        style = STYLE_WARNING | STYLE_REVERSE;
    else if (is_relative(frame, column->longest))
        style |= STYLE_BOLD | STYLE_UNDERLINE;
    pen_glyph(&pen, style, glyph_for(frame, column));
}

static int end_of_bar(const struct frame *frame, int start)
{
    const struct column *columns = frame->columns;
    int end = start + 1;

    while (end < frame->axis->columns && columns[end].count &&
           columns[end].longest == columns[start].longest)
        end++;
    return end;
}

/* A short span that straddles two columns is no bar, nor one that is a small part of the work. */
static bool starts_bar(const struct frame *frame, int start)
{
    const struct column *columns = frame->columns;
    int end = end_of_bar(frame, start);

    if (!columns[start].count || end - start < 2 ||
        store_record(frame->store, columns[start].longest)->type != EVENT_SPAN)
        return false;
    if (end - start > 2)
        return columns[start + 1].length == frame->axis->step;
    return columns[start].length + columns[start + 1].length >= frame->axis->step;
}

/* The name that takes most of the time in a stretch of shades, by a weighted majority vote. */
static record_ref dominant_in(const struct frame *frame, int start, int end)
{
    record_ref leader = frame->columns[start].longest;
    int64_t lead = 0;

    for (int i = start; i < end; i++) {
        const struct column *column = &frame->columns[i];
        int64_t weight = clamp_i64(column->busy, 1, frame->axis->step);
        bool is_same = text_equal(record_label(frame->store, column->longest),
                                  record_label(frame->store, leader));
        lead += is_same ? weight : -weight;
        if (lead < 0) {
            leader = column->longest;
            lead = -lead;
        }
    }
    return leader;
}

static void name_shades(const struct frame *frame, struct pen track, int start, int end)
{
    record_ref ref = dominant_in(frame, start, end);
    struct text name = record_label(frame->store, ref);
    int width = grid_text_width(frame->grid, name, end - start);
    struct pen pen = track_part(track, start + 1, width);

    for (int i = start + 1; i <= start + width && i < end; i++)
        if (frame->columns[i].failures && !record_has_failed(store_record(frame->store, ref)))
            return;
    if (end - start >= width + 4 && frame->columns[start + 1].count > 1)
        pen_text(&pen, label_style(frame->store, ref), name);
}

static void draw_spans(const struct frame *frame, struct pen track)
{
    int count = frame->axis->columns;

    for (int start = 0, end; start < count; start = end) {
        end = start + 1;
        if (!frame->columns[start].count)
            continue;
        if (starts_bar(frame, start)) {
            end = end_of_bar(frame, start);
            draw_bar(frame, track_part(track, start, end - start), frame->columns[start].longest);
            continue;
        }
        while (end < count && frame->columns[end].count && !starts_bar(frame, end))
            end++;
        for (int i = start; i < end; i++)
            draw_merged(frame, track_part(track, i, 1), &frame->columns[i]);
        name_shades(frame, track, start, end);
    }
}

/* A point's message, or else its name, goes in the room before the next. */
static void draw_caption(const struct frame *frame, struct pen pen, record_ref ref)
{
    struct text caption = store_name(frame->store, ref);
    struct field message;

    if (fields_find(store_fields(frame->store, ref), TEXT("message"), &message) &&
        message.type == FIELD_STRING)
        caption = message.string;
    if (pen_room(&pen) >= 5)
        pen_elide(&pen, STYLE_FAINT, caption);
}

static void draw_points(const struct frame *frame, struct pen track)
{
    int count = frame->axis->columns;

    for (int i = 0, next; i < count; i = next) {
        const struct column *column = &frame->columns[i];
        for (next = i + 1; next < count && !frame->columns[next].count;)
            next++;
        if (!column->count)
            continue;

        struct pen pen = track_part(track, i, max_i64(1, next - i - 1));
        unsigned style = column->failures ? STYLE_FAILURE | STYLE_BOLD
                                          : record_style(frame->store, column->longest);
        uint32_t glyph = column->count > 9 ? '#' : '0' + column->count;
        if (column->count == 1)
            glyph = column->failures ? '!' : U'•';
        pen_glyph(&pen, is_match(frame, column->longest) ? STYLE_WARNING | STYLE_REVERSE : style,
                  glyph);
        if (column->count == 1)
            draw_caption(frame, pen, column->longest);
    }
}

/* The selection shows even where it is merged with longer spans. */
static void draw_selection(const struct frame *frame, const struct line *line, struct pen track)
{
    const struct spot *spot = &frame->view->selection.spot;

    if (spot->lane != line->lane || spot->row != line->row)
        return;

    struct time_range range = model_span_range(frame->model, frame->view->selection.ref);
    int first = max_i64(0, axis_column(frame->axis, range.start));
    int last = min_i64(frame->axis->columns - 1,
                       axis_column(frame->axis, max_i64(range.start, range.end - 1)));
    struct pen pen = track_part(track, first, last - first + 1);
    if (last > first && line->row >= 0)
        draw_bar(frame, pen, frame->view->selection.ref);
    else if (line->row == ROW_STATES)
        grid_flip(frame->grid, pen.y, pen.x, pen_room(&pen), STYLE_UNDERLINE | STYLE_BOLD);
    else if (line->row == ROW_POINTS)
        grid_flip(frame->grid, pen.y, pen.x, pen_room(&pen), STYLE_REVERSE);
    else
        pen_glyph(&pen, record_style(frame->store, frame->view->selection.ref), U'█');
}

static void draw_value(const struct frame *frame, const struct line *line, struct pen *pen)
{
    int at = axis_column(frame->axis, frame->view->cursor);
    const struct selection *selection = &frame->view->selection;

    if (at < 0 || at >= frame->axis->columns || !frame->columns[at].count)
        return;

    const struct column *column = &frame->columns[at];
    record_ref ref = column->longest;
    if (selection->spot.lane == line->lane && selection->spot.row == line->row &&
        ranges_meet(model_span_range(frame->model, selection->ref), view_cursor_range(frame->view)))
        ref = selection->ref;

    struct time_range range = model_span_range(frame->model, ref);
    if (line->row != ROW_POINTS)
        pen_format_right(pen, STYLE_PLAIN, "%s", format_duration(range.end - range.start).text);
    else if (column->count > 1)
        pen_format_right(pen, STYLE_PLAIN, "×%s", format_count(column->count).text);
}

static void sample(const struct frame *frame, const struct lane *lane, int number, int grain)
{
    const struct row *row = lane_row(lane, number);

    if (row && row_count(row))
        row_sample(row, &frame->model->layout->timebase, frame->axis,
                   model_host_now(frame->model, lane->host), grain, frame->columns);
}

/* A block is as high as the share of the column that was spent on a CPU. */
static void draw_states(const struct frame *frame, const struct line *line, struct strip *strip)
{
    int count = frame->axis->columns, at = axis_column(frame->axis, frame->view->cursor);
    int64_t(*times)[THREAD_STATE_COUNT] = must_calloc(count, sizeof *times);
    struct pen track = strip->track;

    for (int state = 0; state < THREAD_STATE_COUNT; state++) {
        memset(frame->columns, 0, count * sizeof *frame->columns);
        sample(frame, line->lane, ROW_STATES - state, 0);
        for (int i = 0; i < count; i++)
            times[i][state] = frame->columns[i].count ? max_i64(1, frame->columns[i].busy) : 0;
    }
    for (int i = 0; i < count; i++) {
        const int64_t *time = times[i];
        const char *word = time[THREAD_BLOCKED] ? "blocked" : "";
        if (time[THREAD_RUNNABLE] > time[THREAD_RUNNING]) {
            word = "waiting";
            pen_glyph(&track, STYLE_WARNING, U'▒');
        } else if (time[THREAD_RUNNING]) {
            word = "on CPU";
            pen_glyph(&track, STYLE_RUNNING,
                      block_glyph((int)lround(
                          8.0 * fmin(1, (double)time[THREAD_RUNNING] / frame->axis->step))));
        } else {
            pen_glyph(&track, *word || time[THREAD_UNKNOWN] ? STYLE_FAINT : STYLE_PLAIN,
                      *word                  ? U'─'
                      : time[THREAD_UNKNOWN] ? U'╌'
                                             : ' ');
        }
        if (i == at)
            pen_format_right(&strip->value, STYLE_PLAIN, "%s", word);
    }
    free(times);
}

void draw_lane(const struct frame *frame, const struct line *line, struct strip *strip)
{
    if (line->row == ROW_STATES) {
        draw_states(frame, line, strip);
        draw_selection(frame, line, strip->track);
        return;
    }
    memset(frame->columns, 0, frame->axis->columns * sizeof *frame->columns);
    sample(frame, line->lane, line->row, 0);
    if (line->row == ROW_POINTS)
        draw_points(frame, strip->track);
    else
        draw_spans(frame, strip->track);
    draw_selection(frame, line, strip->track);
    draw_value(frame, line, &strip->value);
}

void draw_activity(const struct frame *frame, struct pen track,
                   bool (*covers)(const void *context, const struct lane *lane),
                   const void *context)
{
    const struct layout *layout = frame->model->layout;
    int rows = 0;

    memset(frame->columns, 0, frame->axis->columns * sizeof *frame->columns);
    for (uint32_t i = 0; i < layout_lane_count(layout); i++) {
        const struct lane *lane = layout_lane(layout, i);
        if (!covers(context, lane))
            continue;
        int grain = rows++ < EXACT_ROWS ? 0 : COARSE_GRAIN;
        sample(frame, lane, 0, grain);
        sample(frame, lane, ROW_POINTS, grain);
        sample(frame, lane, ROW_STATES - THREAD_RUNNING, grain);
    }
    for (int i = 0; i < frame->axis->columns; i++)
        if (frame->columns[i].count)
            draw_merged(frame, track_part(track, i, 1), &frame->columns[i]);
}
