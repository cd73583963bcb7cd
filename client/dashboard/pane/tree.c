/* The selected span between its ancestors and its children, on whatever hosts they ran. */
#include "client/dashboard/state/navigate.h"
#include "client/dashboard/pane/pane.h"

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
static void draw_share(struct pen pen, unsigned style, struct time_range range,
                       struct time_range whole)
{
    double scale = pen_room(&pen) / ((double)(whole.end - whole.start) + 1);
    int last = pen_room(&pen) - 1;
    int64_t start = clamp_i64(range.start, whole.start, whole.end) - whole.start;
    int64_t end = clamp_i64(range.end, whole.start, whole.end) - whole.start;
    int first = clamp_i64((int64_t)(start * scale), 0, last);
    struct pen bar = track_part(pen, first, clamp_i64((int64_t)(end * scale), 0, last) - first + 1);

    pen_fill(&bar, style, U'━');
}

static void draw_span(const struct frame *frame, struct pen pen, size_t line)
{
    const struct selection *selection = &frame->view->selection;
    record_ref ref = store_latest(frame->store, record_on(selection, line));
    struct time_range range = model_span_range(frame->model, ref);
    struct time_range whole = model_span_range(frame->model, selection->ref);
    unsigned style = record_style(frame->store, ref);
    struct pen name = pen_take(&pen, min_i64(pen_room(&pen) * 2 / 5, 50));
    struct pen host = pen_take(&pen, 12);

    pen_take(&name, min_i64(min_size(line, selection->ancestor_count + 1), pen_room(&name) / 2));
    pen_format(&name, style | (ref == selection->ref ? STYLE_REVERSE : 0), "%s%.*s",
               record_has_failed(store_record(frame->store, ref)) ? "!" : "",
               TEXT_ARGS(store_name(frame->store, ref)));
    pen_format(&host, STYLE_PLAIN, " %s",
               store_host_name(frame->store, store_origin(frame->store, ref)->host));
    pen_format(&pen, STYLE_PLAIN, "%9s %8s  ", format_offset(range.start - whole.start).text,
               store_record(frame->store, ref)->type == EVENT_SPAN
                   ? format_duration(range.end - range.start).text
                   : "");
    if (line >= selection->ancestor_count)
        draw_share(pen, style, range, whole);
}

static int draw(const struct frame *frame, struct sheet *sheet)
{
    const struct selection *selection = &frame->view->selection;
    struct pen pen;

    for (int line = 0; line < line_count(selection); line++) {
        pen = sheet_item(sheet, frame->view);
        if (pen_room(&pen) > 0)
            draw_span(frame, pen, line);
    }
    if (selection->ref && selection->child_count < CHILDREN_MAX)
        return sheet->count;
    pen = sheet_line(sheet);
    if (selection->ref)
        pen_format(&pen, STYLE_FAINT, " Only the first %d children are listed.", CHILDREN_MAX);
    else
        pen_format(&pen, STYLE_FAINT, " Select a span to see its parents and children.");
    return sheet->count;
}

static void choose(struct view *view)
{
    if (view->pane_row < line_count(&view->selection))
        navigate_to_record(view, record_on(&view->selection, view->pane_row));
}

const struct pane tree_pane = {"Tree", .is_list = true, .draw = draw, .choose = choose};
