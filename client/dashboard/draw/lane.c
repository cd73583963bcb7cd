#include "client/dashboard/draw/lane.h"

#include "client/dashboard/draw/labels.h"
#include "client/dashboard/model/waits.h"

#include <math.h>

enum {
    /* A summary of many lanes draws this many exactly, and the rest in steps of a few columns. */
    EXACT_ROWS = 16,
    COARSE_GRAIN = 8,
};

static bool is_relative(const struct canvas *canvas, record_ref ref)
{
    const struct selection *selection = &canvas->view->selection;

    if (!selection->ref)
        return false;
    for (size_t i = 0; i < selection->ancestor_count; i++)
        if (selection->ancestors[i] == ref)
            return true;
    if (ref == selection->other_end)
        return true;
    return selection->id && store_parent_id(canvas->store, ref) == selection->id;
}

static bool is_fold(const struct canvas *canvas, record_ref ref)
{
    return fold_of(&canvas->model->layout->timebase, ref) != NULL;
}

static bool is_match(const struct canvas *canvas, record_ref ref)
{
    return search_matches(&canvas->view->pattern, canvas->store, ref);
}

/* How a span is drawn between its ends. */
struct bar {
    unsigned style, text_style;
    uint32_t first, fill, last; /* the last may be 0, to leave its place to the name */
};

/* The underline keeps bars of one colour apart from those below. */
static struct bar filled_bar(unsigned colour, bool is_selected, bool is_related)
{
    unsigned style = is_selected ? STYLE_REVERSE | STYLE_BOLD
                                 : colour | STYLE_FILLED | (is_related ? STYLE_BOLD : 0);

    style |= STYLE_UNDERLINE;
    return (struct bar){style, style, U'▏', is_related ? U'═' : ' ', 0};
}

static struct bar outlined_bar(unsigned colour, bool is_selected, bool is_related)
{
    if (is_selected)
        return (struct bar){colour, colour | STYLE_REVERSE, U'█', U'█', U'█'};
    if (is_related)
        return (struct bar){colour | STYLE_BOLD, colour | STYLE_BOLD, '[', U'═', ']'};
    return (struct bar){colour, colour, '[', U'━', ']'};
}

/* Marks where, within a bar, the span itself was on the critical path. */
static void draw_critical(const struct canvas *canvas, struct area area, record_ref ref,
                          unsigned style)
{
    const struct axis *axis = canvas->axis;
    int64_t shift =
        store_record(canvas->store, ref)->time - model_span_range(canvas->model, ref).start;

    if (!view_shows_path(canvas->view))
        return;
    for (int column = area.x - canvas->view->geometry.label_width - 1; area_room(&area) > 0;
         column++) {
        struct time_range range = {axis_time(axis, column) + shift,
                                   axis_time(axis, column + 1) - 1 + shift};
        struct area cell = area_take(&area, 1);
        if (path_marks_meet(&canvas->view->critical, store_record(canvas->store, ref)->id, range))
            area_glyph(&cell, style, U'≡');
    }
}

static void draw_wait(const struct canvas *canvas, struct area area, record_ref span,
                      record_ref ref, unsigned style)
{
    struct wait_details wait = wait_details_of(canvas->store, ref);
    struct area whole = area, caption = area_part(area, 1, area_room(&area) - 2);
    struct buffer text = {0};

    area_fill(&area, style, wait.kind == WAITS_STARVED ? U'▒' : U'╌');
    draw_critical(canvas, whole, span, style);
    add_wait_text(&text, &wait);
    /* A child is on the screen already. */
    if (wait.kind != WAITS_CHILD && area_room(&caption) > (int)strlen(wait_kind_name(wait.kind)))
        area_elide(&caption, style, buffer_text(&text));
    buffer_free(&text);
}

/* Marks the columns of a bar in which its thread mostly waited, and says for what. */
static void draw_waits(const struct canvas *canvas, struct area area, record_ref ref,
                       unsigned style)
{
    struct axis axis = {axis_time(canvas->axis, area.x - canvas->view->geometry.label_width - 1),
                        canvas->axis->step, area_room(&area)};

    if (axis.columns <= 0)
        return;

    struct column_summary *columns = must_calloc(axis.columns, sizeof *columns);
    waits_sample(canvas->model, ref, &axis, columns);
    for (int start = 0, end = 1; start < axis.columns; start = end++) {
        if (!columns[start].count || columns[start].busy <= axis.step / 2)
            continue;
        while (end < axis.columns && columns[end].busy > axis.step / 2 &&
               columns[end].longest == columns[start].longest)
            end++;
        draw_wait(canvas, area_part(area, start, end - start), ref, columns[start].longest, style);
    }
    free(columns);
}

/* While the critical path is marked, all that is not on it is faint. */
static unsigned colour_of(const struct canvas *canvas, record_ref ref)
{
    const struct path_marks *critical = &canvas->view->critical;

    if (view_shows_path(canvas->view) &&
        !path_marks_meet(critical, store_record(canvas->store, ref)->id, ALL_TIME))
        return STYLE_FAINT;
    return record_style(canvas, ref);
}

/* A value that gives the colour comes first, since a screenshot has no colours. */
static void draw_bar_label(const struct canvas *canvas, struct area *area, unsigned style,
                           record_ref ref)
{
    struct text name = record_label(canvas->store, ref), value = colour_label(canvas, ref);

    if (!text_equal(value, name) && !text_equal(value, NO_VALUE)) {
        area_elide(area, style, value);
        name = name_within(area->grid, name, area_room(area) - 1);
        if (grid_text_width(area->grid, name, area_room(area)) >= area_room(area))
            return;
        area_glyph(area, style, ' ');
    }
    draw_name(area, style, name);
}

static void draw_bar(const struct canvas *canvas, struct area area, record_ref ref)
{
    const struct store_record *record = store_record(canvas->store, ref);
    struct time_range range = model_span_range(canvas->model, ref),
                      shown = axis_range(canvas->axis);
    bool is_selected = ref == canvas->view->selection.ref;
    struct bar bar = (area.grid->has_fills ? filled_bar : outlined_bar)(
        colour_of(canvas, ref), is_selected, is_relative(canvas, ref));

    if (range.start < shown.start)
        bar.first = U'◂';
    if (range.end > shown.end + 1 || record->is_open)
        bar.last = U'▸';
    else if (record->state == SPAN_UNFINISHED)
        bar.last = '?';
    if (!is_selected && is_match(canvas, ref))
        bar.text_style = STYLE_WARNING | STYLE_REVERSE;
    if (bar.last) {
        area.end--;
        area_glyph(&(struct area){area.grid, area.y, area.end, area.end + 1}, bar.style, bar.last);
    }
    area_glyph(&area, bar.style, bar.first);
    if (record->has_failed && store_origin(canvas->store, ref)->status)
        area_glyph(&area, bar.text_style, '!');
    if (!area.grid->has_fills || area_room(&area) > 1)
        draw_bar_label(canvas, &area, bar.text_style, ref);

    struct area rest = area;
    area_fill(&area, bar.style, bar.fill);
    draw_critical(canvas, rest, ref, bar.style);
    draw_waits(canvas, rest, ref, is_selected ? bar.text_style : bar.style);
}

/* One short span is a sliver, which leans towards the column where it goes on; more are a shade. */
static uint32_t glyph_for(const struct canvas *canvas, const struct column_summary *column)
{
    double occupancy = (double)column->busy / canvas->axis->step;
    bool goes_on = column + 1 < canvas->columns + canvas->axis->columns && column[1].count &&
                   column[1].longest == column->longest;

    /* Plain text has no red to show that some of them failed. */
    if (column->failures == column->count || (column->failures && !canvas->grid->has_fills))
        return '!';
    if (column->count > 1 || occupancy >= 1 || is_fold(canvas, column->longest))
        return occupancy < 1.0 / 3 ? U'░' : occupancy < 2.0 / 3 ? U'▒' : U'▓';
    if (goes_on)
        return occupancy < 0.25 ? U'▕' : U'▐';
    return U'▏' - clamp_i64((int64_t)(occupancy * 8), 1, 5);
}

static void draw_merged(const struct canvas *canvas, struct area area,
                        const struct column_summary *column)
{
    unsigned style = label_style(canvas, column->longest);

    if (colour_of(canvas, column->longest) == STYLE_FAINT)
        style = STYLE_FAINT;
    if (column->failures)
        style = STYLE_FAILURE | (column->failures < column->count ? STYLE_UNDERLINE : 0);
    else if (is_match(canvas, column->longest))
        style = STYLE_WARNING | STYLE_REVERSE;
    else if (is_relative(canvas, column->longest))
        style |= STYLE_BOLD | STYLE_UNDERLINE;
    area_glyph(&area, style, glyph_for(canvas, column));
}

static int end_of_bar(const struct canvas *canvas, int start)
{
    const struct column_summary *columns = canvas->columns;
    int end = start + 1;

    while (end < canvas->axis->columns && columns[end].count &&
           columns[end].longest == columns[start].longest)
        end++;
    return end;
}

/* A short span that straddles two columns is no bar, nor one that is a small part of the work. */
static bool starts_bar(const struct canvas *canvas, int start)
{
    const struct column_summary *columns = canvas->columns;
    int end = end_of_bar(canvas, start);

    if (!columns[start].count || end - start < 2 || is_fold(canvas, columns[start].longest) ||
        store_record(canvas->store, columns[start].longest)->type != EVENT_SPAN)
        return false;
    if (end - start > 2)
        return columns[start + 1].length == canvas->axis->step;
    return columns[start].length + columns[start + 1].length >= canvas->axis->step;
}

/* The label that takes most of the time in a stretch of shades, by a weighted majority vote. */
static record_ref dominant_in(const struct canvas *canvas, int start, int end)
{
    record_ref leader = canvas->columns[start].longest;
    struct buffer label = {0};
    int64_t lead = 0;

    buffer_add_text(&label, colour_label(canvas, leader));
    for (int i = start; i < end; i++) {
        const struct column_summary *column = &canvas->columns[i];
        int64_t weight = clamp_i64(column->busy, 1, canvas->axis->step);
        bool is_same = text_equal(colour_label(canvas, column->longest), buffer_text(&label));
        lead += is_same ? weight : -weight;
        if (lead < 0) {
            leader = column->longest;
            lead = -lead;
            label.length = 0;
            buffer_add_text(&label, colour_label(canvas, leader));
        }
    }
    buffer_free(&label);
    return leader;
}

static void name_shades(const struct canvas *canvas, struct area track, int start, int end)
{
    record_ref ref = dominant_in(canvas, start, end);
    unsigned style = label_style(canvas, ref);
    struct text name = name_within(canvas->grid, colour_label(canvas, ref), end - start - 4);
    int width = grid_text_width(canvas->grid, name, end - start);
    struct area area = area_part(track, start + 1, width);

    for (int i = start + 1; i <= start + width && i < end; i++)
        if (canvas->columns[i].failures && !store_record(canvas->store, ref)->has_failed)
            return;
    if (end - start >= width + 4 && canvas->columns[start + 1].count > 1)
        area_text(&area, style, name);
}

static void draw_spans(const struct canvas *canvas, struct area track)
{
    int count = canvas->axis->columns;

    for (int start = 0, end; start < count; start = end) {
        end = start + 1;
        if (!canvas->columns[start].count)
            continue;
        if (starts_bar(canvas, start)) {
            end = end_of_bar(canvas, start);
            draw_bar(canvas, area_part(track, start, end - start), canvas->columns[start].longest);
            continue;
        }
        while (end < count && canvas->columns[end].count && !starts_bar(canvas, end))
            end++;
        for (int i = start; i < end; i++)
            draw_merged(canvas, area_part(track, i, 1), &canvas->columns[i]);
        name_shades(canvas, track, start, end);
    }
}

/* A point's message, or else its name, goes in the room before the next. */
static void draw_caption(const struct canvas *canvas, struct area area, record_ref ref)
{
    if (area_room(&area) >= 5 && !draw_message(&area, STYLE_FAINT, canvas->store, ref))
        draw_name(&area, STYLE_FAINT, store_name(canvas->store, ref));
}

static void draw_points(const struct canvas *canvas, struct area track)
{
    int count = canvas->axis->columns;

    for (int i = 0, next; i < count; i = next) {
        const struct column_summary *column = &canvas->columns[i];
        for (next = i + 1; next < count && !canvas->columns[next].count;)
            next++;
        if (!column->count)
            continue;

        struct area area = area_part(track, i, max_i64(1, next - i - 1));
        unsigned style =
            column->failures ? STYLE_FAILURE | STYLE_BOLD : record_style(canvas, column->longest);
        uint32_t glyph = column->count > 9 ? '#' : '0' + column->count;
        if (column->count == 1)
            glyph = column->failures ? '!' : U'•';
        area_glyph(&area, is_match(canvas, column->longest) ? STYLE_WARNING | STYLE_REVERSE : style,
                   glyph);
        if (column->count == 1 && !is_fold(canvas, column->longest))
            draw_caption(canvas, area, column->longest);
    }
}

/* The selection shows even where it is merged with longer spans. */
static void draw_selection(const struct canvas *canvas, const struct outline_line *line,
                           struct area track)
{
    const struct event_place *place = &canvas->view->selection.place;

    if (place->lane != line->lane || place->row != line->row)
        return;

    struct time_range range = model_span_range(canvas->model, canvas->view->selection.ref);
    int first = max_i64(0, axis_column(canvas->axis, range.start));
    int last = min_i64(canvas->axis->columns - 1,
                       axis_column(canvas->axis, max_i64(range.start, range.end - 1)));
    struct area area = area_part(track, first, last - first + 1);
    if (last > first && (line->row >= 0 || line->row == ROW_WAITS))
        draw_bar(canvas, area, canvas->view->selection.ref);
    else if (line->row == ROW_STATES)
        grid_flip(canvas->grid, area.y, area.x, area_room(&area), STYLE_UNDERLINE | STYLE_BOLD);
    else if (line->row == ROW_POINTS)
        grid_flip(canvas->grid, area.y, area.x, area_room(&area), STYLE_REVERSE);
    else
        area_glyph(&area, record_style(canvas, canvas->view->selection.ref), U'█');
}

static void draw_value(const struct canvas *canvas, const struct outline_line *line,
                       struct area *area)
{
    int at = axis_column(canvas->axis, canvas->view->cursor);
    const struct selection *selection = &canvas->view->selection;

    if (at < 0 || at >= canvas->axis->columns || !canvas->columns[at].count)
        return;

    const struct column_summary *column = &canvas->columns[at];
    record_ref ref = column->longest;
    if (selection->place.lane == line->lane && selection->place.row == line->row &&
        ranges_meet(model_span_range(canvas->model, selection->ref),
                    view_cursor_range(canvas->view)))
        ref = selection->ref;

    struct time_range range = model_span_range(canvas->model, ref);
    if (line->row != ROW_POINTS)
        area_format_right(area, STYLE_PLAIN, "%s", format_duration(range.end - range.start).text);
    else if (column->count > 1)
        area_format_right(area, STYLE_PLAIN, "×%s", format_count(column->count).text);
}

static void sample(const struct canvas *canvas, const struct lane *lane, int number, int grain)
{
    const struct row *row = lane_row(lane, number);

    if (row && row_count(row))
        row_sample(row, &canvas->model->layout->timebase, canvas->axis,
                   model_host_now(canvas->model, lane->host), grain, canvas->columns);
}

/* A block is as high as the share of the column that was spent on a CPU. */
static void draw_states(const struct canvas *canvas, const struct outline_line *line,
                        struct strip *strip)
{
    int count = canvas->axis->columns, at = axis_column(canvas->axis, canvas->view->cursor);
    int64_t(*times)[THREAD_STATE_COUNT] = must_calloc(count, sizeof *times);
    struct area track = strip->track;

    for (int state = 0; state < THREAD_STATE_COUNT; state++) {
        memset(canvas->columns, 0, count * sizeof *canvas->columns);
        sample(canvas, line->lane, ROW_STATES - state, 0);
        for (int i = 0; i < count; i++)
            times[i][state] = canvas->columns[i].count ? max_i64(1, canvas->columns[i].busy) : 0;
    }
    for (int i = 0; i < count; i++) {
        const int64_t *time = times[i];
        const char *word = time[THREAD_BLOCKED] ? "blocked" : "";
        if (time[THREAD_RUNNABLE] > time[THREAD_RUNNING]) {
            word = "waiting";
            area_glyph(&track, STYLE_WARNING, U'▒');
        } else if (time[THREAD_RUNNING]) {
            word = "on CPU";
            area_glyph(&track, STYLE_RUNNING,
                       block_glyph((int)lround(
                           8.0 * fmin(1, (double)time[THREAD_RUNNING] / canvas->axis->step))));
        } else {
            area_glyph(&track, *word || time[THREAD_UNKNOWN] ? STYLE_FAINT : STYLE_PLAIN,
                       *word                  ? U'─'
                       : time[THREAD_UNKNOWN] ? U'╌'
                                              : ' ');
        }
        if (i == at)
            area_format_right(&strip->value, STYLE_PLAIN, "%s", word);
    }
    free(times);
}

void draw_lane(const struct canvas *canvas, const struct outline_line *line, struct strip *strip)
{
    if (line->row == ROW_STATES) {
        draw_states(canvas, line, strip);
        draw_selection(canvas, line, strip->track);
        return;
    }
    memset(canvas->columns, 0, canvas->axis->columns * sizeof *canvas->columns);
    sample(canvas, line->lane, line->row, 0);
    if (line->row == ROW_POINTS)
        draw_points(canvas, strip->track);
    else
        draw_spans(canvas, strip->track);
    draw_selection(canvas, line, strip->track);
    draw_value(canvas, line, &strip->value);
}

void draw_activity(const struct canvas *canvas, struct area track,
                   bool (*covers)(const void *context, const struct lane *lane),
                   const void *context)
{
    const struct lane_layout *layout = canvas->model->layout;
    int rows = 0;

    memset(canvas->columns, 0, canvas->axis->columns * sizeof *canvas->columns);
    for (uint32_t i = 0; i < layout_lane_count(layout); i++) {
        const struct lane *lane = layout_lane(layout, i);
        if (!covers(context, lane))
            continue;
        int grain = rows++ < EXACT_ROWS ? 0 : COARSE_GRAIN;
        sample(canvas, lane, 0, grain);
        sample(canvas, lane, ROW_POINTS, grain);
        sample(canvas, lane, ROW_STATES - THREAD_RUNNING, grain);
    }
    for (int i = 0; i < canvas->axis->columns; i++)
        if (canvas->columns[i].count)
            draw_merged(canvas, area_part(track, i, 1), &canvas->columns[i]);
}
