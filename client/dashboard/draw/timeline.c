#include "client/dashboard/draw/timeline.h"

#include "client/dashboard/draw/chart.h"
#include "client/dashboard/draw/labels.h"
#include "client/dashboard/draw/lane.h"
#include "client/feed/value.h"

static const char *host_name(const struct canvas *canvas, uint32_t host)
{
    return host == NO_HOST ? "" : canvas->model->hosts[host].feed->name;
}

static bool is_covered(const void *line, const struct lane *lane)
{
    return line_covers(line, lane);
}

static void draw_fold_mark(const struct outline_line *line, struct area *area, unsigned style)
{
    area_glyph(area, style, !line->can_fold ? ' ' : line->is_folded ? U'▸' : U'▾');
}

/* What the feed says is wrong, or else what was lost. Returns whether there is anything. */
static bool format_trouble(const struct model_host *host, struct short_text *words)
{
    if (host_is_troubled(host->feed->state))
        *words =
            format_short("%s", host->feed->state == HOST_LOST ? "unreachable"
                                                              : host_state_name(host->feed->state));
    else if (loss_total_is_any(&host->health.lost))
        *words = format_short("LOST %s", format_lost(&host->health.lost).text);
    else
        return false;
    return true;
}

/* "offset +3.21ms ±0.18ms", "clock reference". */
static struct short_text format_clock(const struct model *model, size_t host, int64_t corrected)
{
    const struct model_host *known = &model->hosts[host];
    struct clock_tag tag = known->health.clocks.count ? health_clock(&known->health, corrected).tag
                                                      : known->feed->clock;

    if (tag.quality == CLOCK_REFERENCE)
        return format_short("clock reference");
    if (tag.quality == CLOCK_UNCERTAIN)
        return format_short("clock uncertain");
    if (!clock_tag_is_bounded(&tag))
        return format_short(model->host_count > 1 ? "wall clock, unbounded" : "wall clock");
    return format_short("%s%s %s ±%s", model_is_raw(model) ? "uncorrected " : "",
                        tag.quality == CLOCK_HOLDOVER ? "holdover" : "offset",
                        format_offset(health_offset(&known->health, corrected)).text,
                        format_duration(tag.bound).text);
}

static void draw_host_notes(const struct canvas *canvas, const struct outline_line *line,
                            struct area *area)
{
    const struct model *model = canvas->model;
    const struct model_host *host = &model->hosts[line->host];
    int64_t cursor = canvas->view->cursor + model_shift(model, line->host, canvas->view->cursor);
    bool has_lost = loss_total_is_any(&host->health.lost);
    struct short_text trouble;

    area_format_right(area, STYLE_FAINT, "─");
    area_format_right(area, has_lost ? STYLE_FAILURE | STYLE_BOLD : STYLE_FAINT, " %s %s ",
                      has_lost ? "LOST" : "lost", format_lost(&host->health.lost).text);
    if (host_is_troubled(host->feed->state) && format_trouble(host, &trouble)) {
        area_format_right(area, STYLE_FAINT, "─");
        area_format_right(area, STYLE_FAILURE | STYLE_BOLD, " %s ", trouble.text);
    }
    area_format_right(area, STYLE_FAINT, "─");
    area_format_right(area, model_is_raw(model) ? STYLE_WARNING : STYLE_PLAIN, " %s ",
                      format_clock(model, line->host, cursor).text);
}

/* For a folded host: its trouble, or else the value of its first chart. */
static void draw_host_value(const struct canvas *canvas, const struct model_host *host,
                            struct area *area)
{
    const struct view_state *view = canvas->view;
    struct short_text trouble;

    if (format_trouble(host, &trouble)) {
        area_format(area, STYLE_FAILURE | STYLE_BOLD, "%9s", trouble.text);
        return;
    }
    for (size_t i = 0; view->metrics.count && i < host->charts.count; i++) {
        const struct chart *chart = host->charts.items[i];
        if (strcmp(chart->series.request, view->metrics.items[0]) != 0)
            continue;
        struct curve_summary level = chart_at_cursor(view, chart);
        if (level.count)
            area_format_right(area, STYLE_PLAIN, "%s",
                              format_value(&chart->series, level.most).text);
        return;
    }
}

static void draw_heading(const struct canvas *canvas, const struct outline_line *line, int y,
                         bool is_current)
{
    struct strip strip = line->is_folded ? strip_at(canvas, y) : (struct strip){0};
    struct area area =
        line->is_folded ? strip.label : area_at(canvas->grid, y, 0, canvas->grid->width);
    unsigned style = STYLE_BOLD | (is_current ? STYLE_REVERSE : 0);

    draw_fold_mark(line, &area, style);
    if (line->host == NO_HOST)
        area_format(&area, style, " by %s ", canvas->view->group);
    else
        area_format(&area, style, " %s ", host_name(canvas, line->host));
    if (line->is_folded) {
        draw_activity(canvas, strip.track, is_covered, line);
        if (line->host != NO_HOST)
            draw_host_value(canvas, &canvas->model->hosts[line->host], &strip.value);
        return;
    }
    if (line->host != NO_HOST)
        draw_host_notes(canvas, line, &area);
    if (line->idle && area_room(&area) > 20) {
        area_format(&area, STYLE_FAINT, "─ %d idle lane%s ", line->idle, line->idle > 1 ? "s" : "");
    }
    area_fill(&area, STYLE_FAINT, U'─');
}

struct trouble_mark {
    const char *word;
    uint32_t glyph;
    unsigned style;
};

static const struct trouble_mark *trouble_in(const struct canvas *canvas, size_t host, int column)
{
    static const struct trouble_mark loss = {"lost", U'╳', STYLE_FAILURE | STYLE_BOLD},
                                     lost = {"unreachable", U'╌', STYLE_FAILURE},
                                     slow = {"slow", U'╌', STYLE_WARNING};
    static const struct trouble_mark clocks[CLOCK_QUALITY_COUNT] = {
        [CLOCK_HOLDOVER] = {"clock holdover", '~', STYLE_WARNING},
        [CLOCK_UNSYNCHRONISED] = {"clock unbounded", '~', STYLE_FAINT},
        [CLOCK_UNCERTAIN] = {"clock uncertain", '?', STYLE_WARNING},
    };
    const struct model *model = canvas->model;
    const struct health *health = &model->hosts[host].health;
    int64_t start = axis_time(canvas->axis, column);
    struct time_range range =
        model_corrected(model, host, (struct time_range){start, start + canvas->axis->step - 1});

    if (canvas->columns[column].count)
        return &loss;
    if (range.start > model->range.end && range.start > model->now)
        return NULL;

    enum host_state state = health_trouble(health, range);
    if (state != HOST_CONNECTED)
        return state == HOST_LOST ? &lost : &slow;

    const struct trouble_mark *clock = &clocks[health_worst_clock(health, range)];
    return clock->word && health_clock_varies(health) ? clock : NULL;
}

static void draw_health(const struct canvas *canvas, const struct outline_line *line,
                        struct strip *strip)
{
    int columns = canvas->axis->columns, at = axis_column(canvas->axis, canvas->view->cursor);

    memset(canvas->columns, 0, columns * sizeof *canvas->columns);
    if (line->lane)
        row_sample(&line->lane->points, &canvas->model->layout->timebase, canvas->axis, 0, 0,
                   canvas->columns);
    for (int start = 0, end; start < columns; start = end) {
        const struct trouble_mark *mark = trouble_in(canvas, line->host, start);
        for (end = start + 1; end < columns && trouble_in(canvas, line->host, end) == mark;)
            end++;
        if (!mark)
            continue;
        struct area area = area_part(strip->track, start, end - start);
        area_glyph(&area, mark->style, mark->glyph);
        if (area_room(&area) > (int)strlen(mark->word))
            area_text(&area, mark->style, text_of(mark->word));
        area_fill(&area, mark->style, mark->glyph);
    }
    if (at >= 0 && at < columns && canvas->columns[at].count) {
        int64_t count = store_record(canvas->store, canvas->columns[at].longest)->id;
        area_format_right(&strip->value, STYLE_FAILURE, "%s",
                          count < 0 ? "?" : format_count(count).text);
    }
}

static bool has_namesake(const struct outline *outline, const struct lane *lane)
{
    for (size_t i = 0; i < outline->lines.count; i++) {
        const struct lane *other = outline->lines.items[i].lane;
        if (other && other != lane && other->host == lane->host && !strcmp(other->name, lane->name))
            return true;
    }
    return false;
}

/* In too little room a thread's number goes first, unless only that tells it from another. */
static void draw_lane_title(struct area *area, unsigned style, const struct outline *outline,
                            const struct lane *lane)
{
    struct short_text whole = lane_title(lane);

    /* Only the processes that have been read are counted. */
    if (lane->thread_count > 1 && strstr(whole.text, "×") && !model_is_whole(outline->model))
        whole = format_short("%s+", lane_title(lane).text);

    struct text title = text_of(whole.text);
    const char *last_word = strrchr(whole.text, ' ');
    int room = area_room(area), tail = (room - 1) / 2;

    if (last_word && grid_text_width(area->grid, title, room + 1) > room) {
        if (lane->kind == LANE_THREAD && *lane->name && !has_namesake(outline, lane))
            title = text_of(lane->name);
        else
            tail = clamp_i64(grid_text_width(area->grid, text_of(last_word), room), tail, room - 2);
    }
    area_abridge(area, style, title, max_i64(tail, 0));
}

/* The top line of a scrolled timeline says what has gone off the screen: its host and its lane. */
static void draw_label(const struct canvas *canvas, const struct outline_line *line,
                       struct area *area, bool is_current)
{
    unsigned style = is_current ? STYLE_BOLD : STYLE_PLAIN;
    const struct outline *outline = &canvas->view->outline;
    bool is_top =
        outline->scroll && line == &outline->lines.items[outline->pinned_count + outline->scroll];
    bool needs_host =
        (line->is_pinned || is_top) && canvas->model->host_count > 1 && line->host != NO_HOST;
    int level = line->lane && !line->is_pinned && !needs_host ? line->lane->level : 0;

    area_glyph(area, STYLE_ACCENT | STYLE_BOLD, is_current ? '>' : line->is_pinned ? '*' : ' ');
    if (!line->is_first && !is_top)
        return;
    area_take(area, min_i64(level, area_room(area) / 3));
    if (line->is_first)
        draw_fold_mark(line, area, STYLE_FAINT);
    else
        area_glyph(area, STYLE_FAINT, U'↑');
    if (needs_host) {
        struct area host = *area;
        host.end = area->x + area_room(area) / 2;
        area_format(&host, STYLE_FAINT, "%s", host_name(canvas, line->host));
        area_take(area, host.x - area->x + 1);
    }
    if (line->kind == LINE_HEALTH)
        area_format(area, style | STYLE_WARNING, "health");
    else if (line->kind == LINE_BYSTANDERS)
        area_format(area, style, "%d other program%s", line->bystanders,
                    line->bystanders > 1 ? "s" : "");
    else if (line->kind == LINE_CHART)
        area_abridge(area, style, text_of(chart_title(line->chart).text),
                     max_i64(0, area_room(area) - 2));
    else if (line->lane)
        draw_lane_title(area, style, outline, line->lane);
}

static void draw_guide(const struct canvas *canvas, struct area track, int64_t time, uint32_t glyph)
{
    int column = axis_column(canvas->axis, time);

    if (column >= 0 && column < canvas->axis->columns)
        grid_underlay(canvas->grid, track.y, track.x + column, STYLE_ACCENT, glyph);
}

/* It is about to be read. */
static void draw_not_loaded(const struct canvas *canvas, struct area track)
{
    const struct model *model = canvas->model;

    for (int i = 0; model->is_loading && i < canvas->axis->columns; i++) {
        int64_t time = axis_time(canvas->axis, i);
        if (!model_covers(model, (struct time_range){time, time + canvas->axis->step - 1}))
            grid_underlay(canvas->grid, track.y, track.x + i, STYLE_FAINT, U'·');
    }
}

static void draw_line(const struct canvas *canvas, const struct outline_line *line, int y,
                      bool is_current)
{
    const struct view_state *view = canvas->view;

    if (line->kind == LINE_HOST) {
        draw_heading(canvas, line, y, is_current);
        return;
    }

    struct strip strip = strip_at(canvas, y);
    draw_label(canvas, line, &strip.label, is_current);
    if (line->kind == LINE_HEALTH)
        draw_health(canvas, line, &strip);
    else if (line->kind == LINE_CHART)
        draw_chart(canvas, line, &strip);
    else if (line->is_folded)
        draw_activity(canvas, strip.track, is_covered, line);
    else if (line->lane)
        draw_lane(canvas, line, &strip);
    draw_guide(canvas, strip.track, view->mark_a, U'╎');
    draw_guide(canvas, strip.track, view->mark_b, U'╎');
    if (view->motion != MOTION_FOLLOWING)
        draw_guide(canvas, strip.track, view->cursor, U'┊');
    if (line->kind == LINE_LANE)
        draw_not_loaded(canvas, strip.track);
}

/* The lanes that have a line below the screen, and the hosts and lanes that are folded there. */
struct lanes_below {
    bool *lanes, *folded_lanes, *folded_hosts, *folded_bystanders;
};

static bool is_below(const void *context, const struct lane *lane)
{
    const struct lanes_below *below = context;

    if (below->lanes[lane->number] ||
        (lane_is_bystander(lane) && below->folded_bystanders[lane->host]))
        return true;
    for (; lane && lane->kind != LANE_LOSS; lane = lane->parent)
        if (below->folded_lanes[lane->number] ||
            (!lane->parent && lane->host != NO_HOST && below->folded_hosts[lane->host]))
            return true;
    return false;
}

/* The last line sums up the lines that do not fit. */
static void draw_lines_below(const struct canvas *canvas, size_t first, int y)
{
    const struct outline *outline = &canvas->view->outline;
    size_t lanes = layout_lane_count(canvas->model->layout);
    size_t hosts = canvas->model->host_count;
    bool *flags = must_calloc(2 * (lanes + hosts), sizeof *flags);
    struct lanes_below below = {flags, flags + lanes, flags + 2 * lanes, flags + 2 * lanes + hosts};
    struct strip strip = strip_at(canvas, y);

    for (size_t i = first; i < outline->lines.count; i++) {
        const struct outline_line *line = &outline->lines.items[i];
        if (line->kind == LINE_LANE)
            (line->is_folded ? below.folded_lanes : below.lanes)[line->lane->number] = true;
        else if (line->kind == LINE_HOST && line->host != NO_HOST)
            below.folded_hosts[line->host] = line->is_folded;
        else if (line->kind == LINE_BYSTANDERS)
            below.folded_bystanders[line->host] = line->is_folded;
    }
    area_format(&strip.label, STYLE_FAINT, "↓ %zu more lines", outline->lines.count - first);
    draw_activity(canvas, strip.track, is_below, &below);
    free(flags);
}

void draw_timeline(const struct canvas *canvas)
{
    const struct outline *outline = &canvas->view->outline;
    const struct geometry *geometry = &canvas->view->geometry;
    int shown = outline_rows_shown(outline, geometry->lines_height);

    for (int y = 0; y < shown; y++) {
        size_t index = outline_index_at(outline, y);
        draw_line(canvas, &outline->lines.items[index], geometry->lines_y + y,
                  index == outline->current);
    }
    if (shown < geometry->lines_height && outline_index_at(outline, shown) < outline->lines.count)
        draw_lines_below(canvas, outline_index_at(outline, shown), geometry->lines_y + shown);
}
