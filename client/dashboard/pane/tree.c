/* The selected span between its ancestors and its children, on whatever hosts they ran. */
#include "client/dashboard/draw/labels.h"
#include "client/dashboard/pane/pane.h"
#include "client/dashboard/state/navigate.h"

static int line_count(const struct selection *selection)
{
    return selection->ref ? selection->ancestor_count + 1 + selection->child_count : 0;
}

static record_ref record_on(const struct selection *selection, size_t line)
{
    if (line < selection->ancestor_count)
        return selection->ancestors[selection->ancestor_count - 1 - line];
    line -= selection->ancestor_count;
    return line ? selection->children[line - 1] : selection->ref;
}

/* Where a span lies within the selected one. */
static void draw_share(struct area area, unsigned style, struct time_range range,
                       struct time_range whole)
{
    double scale = area_room(&area) / ((double)(whole.end - whole.start) + 1);
    int last = area_room(&area) - 1;
    int64_t start = clamp_i64(range.start, whole.start, whole.end) - whole.start;
    int64_t end = clamp_i64(range.end, whole.start, whole.end) - whole.start;
    int first = clamp_i64((int64_t)(start * scale), 0, last);
    struct area bar =
        area_part(area, first, clamp_i64((int64_t)(end * scale), 0, last) - first + 1);

    area_fill(&bar, style, U'━');
}

static void draw_span(const struct canvas *canvas, struct area area, size_t line)
{
    const struct selection *selection = &canvas->view->selection;
    record_ref ref = store_latest(canvas->store, record_on(selection, line));
    struct time_range range = model_span_range(canvas->model, ref);
    struct time_range whole = model_span_range(canvas->model, selection->ref);
    unsigned style = record_style(canvas, ref);
    struct area name = area_take(&area, min_i64(area_room(&area) * 2 / 5, 50));
    struct area host = area_take(&area, 12);

    area_take(&name, min_i64(min_size(line, selection->ancestor_count + 1), area_room(&name) / 2));
    if (store_record(canvas->store, ref)->has_failed)
        area_glyph(&name, style, '!');
    draw_name(&name, style | (ref == selection->ref ? STYLE_REVERSE : 0),
              store_name(canvas->store, ref));
    area_format(&host, STYLE_PLAIN, " %s",
                store_host_name(canvas->store, store_origin(canvas->store, ref)->host));
    area_format(&area, STYLE_PLAIN, "%9s %8s  ", format_offset(range.start - whole.start).text,
                store_record(canvas->store, ref)->type == EVENT_SPAN
                    ? format_duration(range.end - range.start).text
                    : "");
    if (line >= selection->ancestor_count)
        draw_share(area, style, range, whole);
}

static int draw(const struct canvas *canvas, struct viewport *viewport)
{
    const struct selection *selection = &canvas->view->selection;
    struct area area;

    for (int line = 0; line < line_count(selection); line++) {
        area = pane_list_line(viewport, canvas->view);
        if (area_room(&area) > 0)
            draw_span(canvas, area, line);
    }
    if (selection->ref && selection->child_count < CHILDREN_MAX)
        return viewport->count;
    area = viewport_line(viewport);
    if (selection->ref)
        area_format(&area, STYLE_FAINT, " Only the first %d children are listed.", CHILDREN_MAX);
    else
        area_format(&area, STYLE_FAINT, " Select a span to see its parents and children.");
    return viewport->count;
}

static void choose(struct view_state *view)
{
    if (view->pane_row < line_count(&view->selection))
        navigate_to_record(view, record_on(&view->selection, view->pane_row));
}

const struct pane tree_pane = {"Tree", .is_list = true, .draw = draw, .choose = choose};
