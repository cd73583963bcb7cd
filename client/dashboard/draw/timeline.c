/* The outline's lines: headings, labels, each host's health, and the cursor over them all. */
#include "client/feed/value.h"
#include "client/dashboard/draw/draw.h"

static const char *host_name(const struct frame *frame, uint32_t host)
{
    return host == NO_HOST ? "" : frame->model->hosts[host].feed->name;
}

static bool is_covered(const void *line, const struct lane *lane)
{
    return line_covers(line, lane);
}

static void draw_fold_mark(const struct line *line, struct pen *pen, unsigned style)
{
    pen_glyph(pen, style, !line->can_fold ? ' ' : line->is_folded ? U'▸' : U'▾');
}

/* What the feed says is wrong, or else what was lost. Returns whether there is anything. */
static bool format_trouble(const struct model_host *host, struct short_text *words)
{
    if (host_is_troubled(host->feed->state))
        *words =
            format_short("%s", host->feed->state == HOST_LOST ? "unreachable"
                                                              : host_state_name(host->feed->state));
    else if (host->health.lost || host->health.lost_uncounted)
        *words = format_short("LOST %s", format_lost(&host->health).text);
    else
        return false;
    return true;
}

static void draw_host_notes(const struct frame *frame, const struct line *line, struct pen *pen)
{
    const struct model *model = frame->model;
    const struct model_host *host = &model->hosts[line->host];
    int64_t cursor = frame->view->cursor + model_shift(model, line->host, frame->view->cursor);
    bool has_lost = host->health.lost || host->health.lost_uncounted;
    struct short_text trouble;

    pen_format_right(pen, STYLE_FAINT, "─");
    pen_format_right(pen, has_lost ? STYLE_FAILURE | STYLE_BOLD : STYLE_FAINT, " %s %s ",
                     has_lost ? "LOST" : "lost", format_lost(&host->health).text);
    if (host_is_troubled(host->feed->state) && format_trouble(host, &trouble)) {
        pen_format_right(pen, STYLE_FAINT, "─");
        pen_format_right(pen, STYLE_FAILURE | STYLE_BOLD, " %s ", trouble.text);
    }
    pen_format_right(pen, STYLE_FAINT, "─");
    pen_format_right(pen, model_is_raw(model) ? STYLE_WARNING : STYLE_PLAIN, " %s ",
                     format_clock(model, line->host, cursor).text);
}

/* For a folded host: its trouble, or else the value of its first chart. */
static void draw_host_value(const struct frame *frame, const struct model_host *host,
                            struct pen *pen)
{
    const struct view *view = frame->view;
    struct short_text trouble;

    if (format_trouble(host, &trouble)) {
        pen_format(pen, STYLE_FAILURE | STYLE_BOLD, "%9s", trouble.text);
        return;
    }
    for (size_t i = 0; view->metrics.count && i < host->charts.count; i++) {
        const struct chart *chart = host->charts.items[i];
        if (strcmp(chart->series.request, view->metrics.items[0]) != 0)
            continue;
        struct level level = chart_at_cursor(view, chart);
        if (level.count)
            pen_format_right(pen, STYLE_PLAIN, "%s", format_value(&chart->series, level.most).text);
        return;
    }
}

static void draw_heading(const struct frame *frame, const struct line *line, int y, bool is_current)
{
    struct strip strip = line->is_folded ? strip_at(frame, y) : (struct strip){0};
    struct pen pen = line->is_folded ? strip.label : pen_at(frame->grid, y, 0, frame->grid->width);
    unsigned style = STYLE_BOLD | (is_current ? STYLE_REVERSE : 0);

    draw_fold_mark(line, &pen, style);
    if (line->host == NO_HOST)
        pen_format(&pen, style, " by %s ", frame->view->group);
    else
        pen_format(&pen, style, " %s ", host_name(frame, line->host));
    if (line->is_folded) {
        draw_activity(frame, strip.track, is_covered, line);
        if (line->host != NO_HOST)
            draw_host_value(frame, &frame->model->hosts[line->host], &strip.value);
        return;
    }
    if (line->host != NO_HOST)
        draw_host_notes(frame, line, &pen);
    if (line->idle && pen_room(&pen) > 20) {
        pen_format(&pen, STYLE_FAINT, "─ %d idle lane%s ", line->idle, line->idle > 1 ? "s" : "");
    }
    pen_fill(&pen, STYLE_FAINT, U'─');
}

struct ailment {
    const char *word;
    uint32_t glyph;
    unsigned style;
};

static const struct ailment *ailment_in(const struct frame *frame, size_t host, int column)
{
    static const struct ailment loss = {"lost", U'╳', STYLE_FAILURE | STYLE_BOLD},
                                lost = {"unreachable", U'╌', STYLE_FAILURE},
                                slow = {"slow", U'╌', STYLE_WARNING};
    static const struct ailment clocks[CLOCK_QUALITY_COUNT] = {
        [CLOCK_HOLDOVER] = {"clock holdover", '~', STYLE_WARNING},
        [CLOCK_UNSYNCHRONISED] = {"clock unbounded", '~', STYLE_FAINT},
        [CLOCK_UNCERTAIN] = {"clock uncertain", '?', STYLE_WARNING},
    };
    const struct model *model = frame->model;
    const struct health *health = &model->hosts[host].health;
    int64_t start = axis_time(frame->axis, column);
    struct time_range range =
        model_corrected(model, host, (struct time_range){start, start + frame->axis->step - 1});

    if (frame->columns[column].count)
        return &loss;
    if (range.start > model->range.end && range.start > model->now)
        return NULL;

    enum host_state state = health_trouble(health, range);
    if (state != HOST_CONNECTED)
        return state == HOST_LOST ? &lost : &slow;

    const struct ailment *clock = &clocks[health_worst_clock(health, range)];
    return clock->word && health_clock_varies(health) ? clock : NULL;
}

static void draw_health(const struct frame *frame, const struct line *line, struct strip *strip)
{
    int columns = frame->axis->columns, at = axis_column(frame->axis, frame->view->cursor);

    memset(frame->columns, 0, columns * sizeof *frame->columns);
    if (line->lane)
        row_sample(&line->lane->points, &frame->model->layout->timebase, frame->axis, 0, 0,
                   frame->columns);
    for (int start = 0, end; start < columns; start = end) {
        const struct ailment *ailment = ailment_in(frame, line->host, start);
        for (end = start + 1; end < columns && ailment_in(frame, line->host, end) == ailment;)
            end++;
        if (!ailment)
            continue;
        struct pen pen = track_part(strip->track, start, end - start);
        pen_glyph(&pen, ailment->style, ailment->glyph);
        if (pen_room(&pen) > (int)strlen(ailment->word))
            pen_text(&pen, ailment->style, text_of(ailment->word));
        pen_fill(&pen, ailment->style, ailment->glyph);
    }
    if (at >= 0 && at < columns && frame->columns[at].count) {
        int64_t count = store_record(frame->store, frame->columns[at].longest)->id;
        pen_format_right(&strip->value, STYLE_FAILURE, "%s",
                         count < 0 ? "?" : format_count(count).text);
    }
}

/* The end of a title tells more than its start: the pid, or the last part of a metric's name. */
static void draw_title(struct pen *pen, unsigned style, const char *title, bool keeps_end)
{
    const char *space = strrchr(title, ' ');
    int room = pen_room(pen);

    if (grid_text_width(pen->grid, text_of(title), room + 1) <= room) {
        pen_text(pen, style, text_of(title));
    } else if (keeps_end) {
        while (*title && ((*title & 0xc0) == 0x80 ||
                          grid_text_width(pen->grid, text_of(title), room) >= room))
            title++;
        pen_format(pen, style, "…%s", title);
    } else {
        pen_elide(pen, style,
                  (struct text){title, space ? (size_t)(space - title) : strlen(title)});
    }
}

/* The top line of a scrolled timeline says what has gone off the screen: its host and its lane. */
static void draw_label(const struct frame *frame, const struct line *line, struct pen *pen,
                       bool is_current)
{
    unsigned style = is_current ? STYLE_BOLD : STYLE_PLAIN;
    const struct outline *outline = &frame->view->outline;
    bool is_top =
        outline->scroll && line == &outline->lines.items[outline->pinned_count + outline->scroll];
    bool needs_host =
        (line->is_pinned || is_top) && frame->model->host_count > 1 && line->host != NO_HOST;
    int level = line->lane && !line->is_pinned && !needs_host ? line->lane->level : 0;

    pen_glyph(pen, STYLE_ACCENT | STYLE_BOLD, is_current ? '>' : line->is_pinned ? '*' : ' ');
    if (!line->is_first && !is_top)
        return;
    pen_take(pen, min_i64(level, pen_room(pen) / 3));
    if (line->is_first)
        draw_fold_mark(line, pen, STYLE_FAINT);
    else
        pen_glyph(pen, STYLE_FAINT, U'↑');
    if (needs_host) {
        struct pen host = *pen;
        host.end = pen->x + pen_room(pen) / 2;
        pen_format(&host, STYLE_FAINT, "%s", host_name(frame, line->host));
        pen_take(pen, host.x - pen->x + 1);
    }
    if (line->kind == LINE_HEALTH)
        draw_title(pen, style | STYLE_WARNING, "health", false);
    else if (line->kind == LINE_CHART)
        draw_title(pen, style, chart_title(line->chart).text, true);
    else
        draw_title(pen, style, lane_title(line->lane).text, false);
}

static void draw_guide(const struct frame *frame, struct pen track, int64_t time, uint32_t glyph)
{
    int column = axis_column(frame->axis, time);

    if (column >= 0 && column < frame->axis->columns)
        grid_underlay(frame->grid, track.y, track.x + column, STYLE_ACCENT, glyph);
}

static void draw_not_loaded(const struct frame *frame, const struct line *line, struct pen track)
{
    const struct model *model = frame->model;
    int64_t shift = line->host == NO_HOST ? 0 : model_shift(model, line->host, frame->view->cursor);

    for (int i = 0; !model->is_live && i < frame->axis->columns; i++) {
        struct time_range range = {axis_time(frame->axis, i) + shift,
                                   axis_time(frame->axis, i + 1) - 1 + shift};
        if (!ranges_meet(range, model->loaded) && ranges_meet(range, model->range))
            grid_underlay(frame->grid, track.y, track.x + i, STYLE_FAINT, U'·');
    }
}

static void draw_line(const struct frame *frame, const struct line *line, int y, bool is_current)
{
    const struct view *view = frame->view;

    if (line->kind == LINE_HOST) {
        draw_heading(frame, line, y, is_current);
        return;
    }

    struct strip strip = strip_at(frame, y);
    draw_label(frame, line, &strip.label, is_current);
    if (line->kind == LINE_HEALTH)
        draw_health(frame, line, &strip);
    else if (line->kind == LINE_CHART)
        draw_chart(frame, line, &strip);
    else if (line->is_folded)
        draw_activity(frame, strip.track, is_covered, line);
    else
        draw_lane(frame, line, &strip);
    draw_guide(frame, strip.track, view->mark_a, U'╎');
    draw_guide(frame, strip.track, view->mark_b, U'╎');
    if (view->motion != MOTION_FOLLOWING)
        draw_guide(frame, strip.track, view->cursor, U'┊');
    if (line->kind == LINE_LANE)
        draw_not_loaded(frame, line, strip.track);
}

/* The lanes that have a line below the screen, and the hosts and lanes that are folded there. */
struct rest {
    bool *lanes, *folded_lanes, *folded_hosts;
};

static bool is_in_rest(const void *context, const struct lane *lane)
{
    const struct rest *rest = context;

    if (rest->lanes[lane->number])
        return true;
    for (; lane && lane->kind != LANE_LOSS; lane = lane->parent)
        if (rest->folded_lanes[lane->number] ||
            (!lane->parent && lane->host != NO_HOST && rest->folded_hosts[lane->host]))
            return true;
    return false;
}

/* The last line stands for all that is below it. */
static void draw_rest(const struct frame *frame, size_t first, int y)
{
    const struct outline *outline = &frame->view->outline;
    size_t lanes = layout_lane_count(frame->model->layout);
    bool *flags = must_calloc(2 * lanes + frame->model->host_count, sizeof *flags);
    struct rest rest = {flags, flags + lanes, flags + 2 * lanes};
    struct strip strip = strip_at(frame, y);

    for (size_t i = first; i < outline->lines.count; i++) {
        const struct line *line = &outline->lines.items[i];
        if (line->kind == LINE_LANE)
            (line->is_folded ? rest.folded_lanes : rest.lanes)[line->lane->number] = true;
        else if (line->kind == LINE_HOST && line->host != NO_HOST)
            rest.folded_hosts[line->host] = line->is_folded;
    }
    pen_format(&strip.label, STYLE_FAINT, "↓ %zu more lines", outline->lines.count - first);
    draw_activity(frame, strip.track, is_in_rest, &rest);
    free(flags);
}

void draw_timeline(const struct frame *frame)
{
    const struct outline *outline = &frame->view->outline;
    const struct plan *plan = &frame->view->plan;
    int shown = outline_rows_shown(outline, plan->lines_height);

    for (int y = 0; y < shown; y++) {
        size_t index = outline_index_at(outline, y);
        draw_line(frame, &outline->lines.items[index], plan->lines_y + y,
                  index == outline->current);
    }
    if (shown < plan->lines_height && outline_index_at(outline, shown) < outline->lines.count)
        draw_rest(frame, outline_index_at(outline, shown), plan->lines_y + shown);
}
