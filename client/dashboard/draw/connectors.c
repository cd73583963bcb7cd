#include "client/dashboard/draw/connectors.h"

#define CONNECTOR_STYLE (STYLE_ACCENT | STYLE_BOLD)

/* Either number may be one beyond the timeline's edge. */
struct spot {
    int line, column;
};

static int lines_shown(const struct canvas *canvas)
{
    return outline_rows_shown(&canvas->view->outline, canvas->view->geometry.lines_height);
}

/* The end of a span is in the last column that it fills. False if no line has the event. */
static bool find_spot(const struct canvas *canvas, record_ref ref, int64_t time, struct spot *spot)
{
    const struct outline *outline = &canvas->view->outline;
    struct time_range range = model_span_range(canvas->model, ref);
    struct event_place place;

    spot->column = axis_column(canvas->axis, time - (time == range.end && time > range.start));
    if (!query_locate(canvas->model->layout, ref, &place))
        return false;
    for (size_t i = 0; i < outline->lines.count; i++) {
        const struct outline_line *line = &outline->lines.items[i];
        if (line->is_folded ? !line_covers(line, place.lane)
                            : line->lane != place.lane || line->row != place.row)
            continue;
        int64_t y = (int64_t)i - (int64_t)outline->scroll;
        spot->line = i < outline->pinned_count            ? (int)i
                     : y < (int64_t)outline->pinned_count ? -1
                                                          : (int)min_i64(y, lines_shown(canvas));
        return true;
    }
    return false;
}

static struct area cell_of(const struct canvas *canvas, struct spot spot)
{
    const struct geometry *geometry = &canvas->view->geometry;
    bool is_inside = spot.line >= 0 && spot.line < lines_shown(canvas) && spot.column >= 0 &&
                     spot.column < canvas->axis->columns;

    return area_at(canvas->grid, geometry->lines_y + spot.line,
                   geometry->label_width + 1 + spot.column, is_inside);
}

/* A line passes behind words, points and the ends of arrows. */
static void draw_stroke(const struct canvas *canvas, struct spot spot, uint32_t glyph)
{
    struct area cell = cell_of(canvas, spot);

    if (area_room(&cell) && grid_is_background(canvas->grid, cell.y, cell.x))
        area_glyph(&cell, CONNECTOR_STYLE, glyph);
}

static void draw_end(const struct canvas *canvas, struct spot spot, uint32_t glyph)
{
    struct area cell = cell_of(canvas, spot);

    area_glyph(&cell, CONNECTOR_STYLE, glyph);
}

/* It keeps to the sender's column, and turns on the line before the receiver's. */
static void draw_arrow(const struct canvas *canvas, struct spot from, struct spot to)
{
    int down = ORDER(to.line, from.line), right = ORDER(to.column, from.column);
    int turn = to.line - down;

    if (!down)
        return;
    for (int line = from.line + down; line != to.line; line += down)
        if (line != turn || !right)
            draw_stroke(canvas, (struct spot){line, from.column}, U'│');
    if (right && turn != from.line)
        draw_stroke(canvas, (struct spot){turn, from.column},
                    U"╮╭╯╰"[2 * (down > 0) + (right > 0)]);
    for (int column = from.column + right; column != to.column; column += right)
        draw_stroke(canvas, (struct spot){turn, column}, U'─');
    if (right)
        draw_stroke(canvas, (struct spot){turn, to.column}, U"╰╯╭╮"[2 * (down > 0) + (right > 0)]);
    draw_end(canvas, from, U'●');
    draw_end(canvas, to, down > 0 ? U'▼' : U'▲');
}

void draw_connectors(const struct canvas *canvas)
{
    struct link_subject subject = view_link_subject(canvas->view);
    link_list links = links_of(&canvas->view->links, canvas->model, &subject, canvas->axis);
    struct spot from, to;

    for (size_t i = 0; i < links.count; i++) {
        const struct link *link = &links.items[i];
        if (ranges_meet(axis_range(canvas->axis),
                        (struct time_range){min_i64(link->sent, link->received),
                                            max_i64(link->sent, link->received)}) &&
            find_spot(canvas, link->from, link->sent, &from) &&
            find_spot(canvas, link->to, link->received, &to))
            draw_arrow(canvas, from, to);
    }
    free(links.items);
}
