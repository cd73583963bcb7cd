#include "client/dashboard/pane/pane.h"

#include "metrics/event/json.h"

const struct pane *const panes[PANE_COUNT] = {
    [PANE_DETAIL] = &detail_pane, [PANE_TREE] = &tree_pane,     [PANE_STATS] = &stats_pane,
    [PANE_EVENTS] = &events_pane, [PANE_LEGEND] = &legend_pane, [PANE_CLOCKS] = &clocks_pane,
};

const char *const pane_size_names[PANE_SIZE_COUNT] = {"small", "large", "hidden"};

struct pen sheet_line(struct sheet *sheet)
{
    int y = sheet->count++ - sheet->scroll;

    return pen_at(sheet->grid, y >= 0 && y < sheet->height ? sheet->top + y : -1, sheet->left,
                  sheet->width);
}

struct pen sheet_item(struct sheet *sheet, const struct view *view)
{
    bool is_marked = sheet->count == view->pane_row;
    struct pen pen = sheet_line(sheet);

    pen_glyph(&pen, view->pane_has_focus ? STYLE_ACCENT | STYLE_BOLD : STYLE_FAINT,
              is_marked ? '>' : ' ');
    return pen;
}

struct pen sheet_heading(struct sheet *sheet)
{
    sheet->height--;
    return pen_at(sheet->grid, sheet->top++, sheet->left, sheet->width);
}

struct sheet sheet_split(struct sheet *sheet, int width)
{
    struct sheet right = *sheet;

    sheet->width -= width + 3;
    right.left += sheet->width + 3;
    right.width = width;
    for (int y = 0; y < sheet->height; y++) {
        struct pen pen = pen_at(sheet->grid, sheet->top + y, right.left - 2, 1);
        pen_glyph(&pen, STYLE_FAINT, U'│');
    }
    return right;
}

void draw_fields(struct pen *pen, struct text fields)
{
    struct buffer value = {0};
    struct field field;

    while (pen_room(pen) > 0 && fields_next(&fields, &field)) {
        value.length = 0;
        if (field.type != FIELD_STRING)
            json_add_value(&value, &field);
        pen_text(pen, STYLE_FAINT, field.key);
        pen_text(pen, STYLE_FAINT, TEXT("="));
        pen_elide(pen, STYLE_PLAIN,
                  field.type == FIELD_STRING ? field.string : buffer_text(&value));
        pen_text(pen, STYLE_PLAIN, TEXT(" "));
    }
    buffer_free(&value);
}

static int tab_width(enum pane_id id)
{
    return strlen(panes[id]->name) + 3;
}

static void draw_tabs(const struct frame *frame, int lines_below)
{
    const struct view *view = frame->view;
    struct pen pen = pen_at(frame->grid, view->plan.pane_y - 1, 0, frame->grid->width);
    struct time_range marked = view_marked_range(view);

    for (enum pane_id id = 0; id < PANE_COUNT; id++) {
        pen_glyph(&pen, STYLE_FAINT, U'─');
        if (id == view->pane)
            pen_format(&pen, STYLE_ACCENT | STYLE_BOLD, "[%s]", panes[id]->name);
        else
            pen_format(&pen, STYLE_PLAIN, " %s ", panes[id]->name);
    }
    pen_format_right(&pen, STYLE_FAINT, "─");
    if (!range_is_empty(marked))
        pen_format_right(&pen, STYLE_ACCENT | STYLE_BOLD, " A-%s %s ",
                         view->mark_b == NO_MARK ? "cursor" : "B",
                         format_duration(marked.end - marked.start).text);
    if (lines_below > 0)
        pen_format_right(&pen, STYLE_FAINT, " J: %d more ", lines_below);
    pen_fill(&pen, STYLE_FAINT, U'─');
}

/* How far a pane can scroll is known only by drawing it, so it is first drawn out of sight. */
void pane_draw(const struct frame *frame)
{
    struct view *view = frame->view;
    const struct pane *pane = panes[view->pane];
    struct sheet sheet = {
        frame->grid, view->plan.pane_y, view->plan.pane_height, 0, frame->grid->width - 1, 0, 0};
    struct sheet unseen = {
        frame->grid, -frame->grid->height - 1, sheet.height, 0, sheet.width, 0, 0};
    int height = sheet.height - pane->headings;

    if (sheet.height == 0)
        return;

    int count = pane->draw(frame, &unseen);
    if (pane->is_list && count > 0) {
        view->pane_row = clamp_i64(view->pane_row, 0, count - 1);
        view->pane_scroll =
            clamp_i64(view->pane_scroll, view->pane_row - height + 1, view->pane_row);
    }
    sheet.scroll = view->pane_scroll = clamp_i64(view->pane_scroll, 0, count - height);
    draw_tabs(frame, count - height - sheet.scroll);
    pane->draw(frame, &sheet);
}

void pane_show(struct view *view, enum pane_id id)
{
    view->pane = id;
    view->pane_scroll = 0;
    view->pane_row = id == PANE_TREE ? view->selection.ancestor_count : 0;
    if (view->pane_size == PANE_HIDDEN)
        view->pane_size = PANE_NORMAL;
}

void pane_move(struct view *view, int lines)
{
    const struct pane *pane = panes[view->pane];
    int *moved = pane->is_list ? &view->pane_row : &view->pane_scroll;

    view->pane_has_focus = pane->choose != NULL;
    if (pane->move)
        pane->move(view, lines);
    else
        *moved = max_i64(0, *moved + lines);
}

void pane_click(struct view *view, int y, int x)
{
    const struct pane *pane = panes[view->pane];
    int line = y - view->plan.pane_y - pane->headings;

    if (y < view->plan.pane_y) {
        for (enum pane_id id = 0; id < PANE_COUNT && x >= 0; x -= tab_width(id++))
            if (x < tab_width(id))
                pane_show(view, id);
    } else if (line >= 0 && pane->choose) {
        view->pane_row = view->pane_scroll + line;
        view->pane_has_focus = true;
        pane->choose(view);
    }
}
