/* Why the run took as long as it did, in the words of `report`. */
#include "client/dashboard/draw/labels.h"
#include "client/dashboard/pane/pane.h"
#include "client/dashboard/state/navigate.h"

enum {
    EVIDENCE_NEEDS = 100, /* columns, to have a place beside the sentences */
    STRETCH_COLUMNS_MIN = 3,
};

static void draw_heading(const struct canvas *canvas, struct area area)
{
    const struct path_marks *path = &canvas->view->critical;

    area_take(&area, 1);
    if (!path->run_name) {
        if (path->is_found)
            area_format(&area, STYLE_FAINT, "There are no spans.");
        else
            pane_draw_waiting(canvas, area, "Finding causes");
        return;
    }
    area_elide(&area, STYLE_BOLD, text_of(path->run_name));
    area_format(&area, STYLE_BOLD, " %s %s", path->is_running ? "has been running for" : "took",
                format_duration(path->run_length).text);
    if (path->length < path->run_length)
        area_format(&area, STYLE_PLAIN, ", %s of it inside -S and -T",
                    format_duration(path->length).text);
    area_format_right(&area, STYLE_FAINT, "  J K choose, Enter goes there");
}

static void draw_cause(struct area area, const struct path_marks *path,
                       const struct path_cause *cause)
{
    if (area.grid->width >= EVIDENCE_NEEDS)
        area_format_right(&area, STYLE_FAINT, "  %s", cause_evidence_name(cause->evidence));
    area_format(&area, STYLE_PLAIN, "%3.0f%% %7s  ",
                100.0 * (double)cause->critical / (double)max_i64(path->length, 1),
                format_duration(cause->critical).text);
    if (*cause->place)
        area_format(&area, STYLE_ACCENT, "%s  ", cause->place);
    /* The end names the holder. */
    area_abridge(&area, STYLE_PLAIN, text_of(cause->sentence), area_room(&area) / 2);
}

static int draw(const struct canvas *canvas, struct viewport *viewport)
{
    const struct path_marks *path = &canvas->view->critical;

    draw_heading(canvas, viewport_heading(viewport));
    for (size_t i = 0; i < path->causes.count; i++) {
        struct area area = pane_list_line(viewport, canvas->view);
        if (area_room(&area) > 0)
            draw_cause(area, path, &path->causes.items[i]);
    }
    return viewport->count;
}

static void go_to_cause(struct view_state *view)
{
    if ((size_t)view->pane_row >= view->critical.causes.count)
        return;

    const struct path_cause *cause = &view->critical.causes.items[view->pane_row];
    if (!store_holds(view->critical.store, cause->span)) {
        view_inform(view, "Its span is no longer among the events held.");
        return;
    }
    /* The cause may lie in another trace, and the list is to stay. */
    view->marks_path = true;
    if (!navigate_to_record(view, model_adopt(view->model, view->critical.store, cause->span)))
        return;

    int64_t start = model_span_range(view->model, view->selection.ref).start + cause->within.start;
    int64_t length = cause->within.end - cause->within.start;
    if (length > 0 && length / STRETCH_COLUMNS_MIN < view->axis.step)
        navigate_fit(
            view, (struct time_range){time_clamp(start - length), time_clamp(start + 2 * length)});
    navigate_to_time(view, start + length / 2);
}

const struct pane causes_pane = {"Causes", true, 1, draw, .choose = go_to_cause};
