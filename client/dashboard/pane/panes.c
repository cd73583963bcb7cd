#include "client/dashboard/pane/panes.h"

#include "metrics/util/format.h"

const struct pane *const panes[PANE_COUNT] = {
    [PANE_DETAIL] = &detail_pane, [PANE_TREE] = &tree_pane,     [PANE_STATS] = &stats_pane,
    [PANE_EVENTS] = &events_pane, [PANE_LEGEND] = &legend_pane, [PANE_CLOCKS] = &clocks_pane,
    [PANE_CAUSES] = &causes_pane,
};

const char *const pane_size_names[PANE_SIZE_COUNT] = {"small", "large", "hidden"};

static int tab_width(enum pane_id id)
{
    return strlen(panes[id]->name) + 3;
}

static void draw_tabs(const struct canvas *canvas, int lines_below)
{
    const struct view_state *view = canvas->view;
    struct area area = area_at(canvas->grid, view->geometry.pane_y - 1, 0, canvas->grid->width);
    struct time_range marked = view_marked_range(view);

    for (enum pane_id id = 0; id < PANE_COUNT; id++) {
        area_glyph(&area, STYLE_FAINT, U'─');
        if (id == view->pane)
            area_format(&area, STYLE_ACCENT | STYLE_BOLD, "[%s]", panes[id]->name);
        else
            area_format(&area, STYLE_PLAIN, " %s ", panes[id]->name);
    }
    area_format_right(&area, STYLE_FAINT, "─");
    if (!range_is_empty(marked))
        area_format_right(&area, STYLE_ACCENT | STYLE_BOLD, " A-%s %s ",
                          view->mark_b == NO_MARK ? "cursor" : "B",
                          format_duration(marked.end - marked.start).text);
    if (lines_below > 0)
        area_format_right(&area, STYLE_FAINT, " J: %d more ", lines_below);
    area_fill(&area, STYLE_FAINT, U'─');
}

/* How far a pane can scroll is known only by drawing it, so it is first drawn out of sight. */
void pane_draw(const struct canvas *canvas)
{
    struct view_state *view = canvas->view;
    const struct pane *pane = panes[view->pane];
    struct viewport viewport = {canvas->grid,
                                view->geometry.pane_y,
                                view->geometry.pane_height,
                                0,
                                canvas->grid->width - 1,
                                0,
                                0};
    struct viewport unseen = {
        canvas->grid, -canvas->grid->height - 1, viewport.height, 0, viewport.width, 0, 0};
    int height = viewport.height - pane->headings;

    if (viewport.height == 0)
        return;

    int count = pane->draw(canvas, &unseen);
    if (pane->is_list && count > 0) {
        view->pane_row = clamp_i64(view->pane_row, 0, count - 1);
        view->pane_scroll =
            clamp_i64(view->pane_scroll, view->pane_row - height + 1, view->pane_row);
    }
    viewport.scroll = view->pane_scroll = clamp_i64(view->pane_scroll, 0, count - height);
    draw_tabs(canvas, count - height - viewport.scroll);
    pane->draw(canvas, &viewport);
}

void pane_show(struct view_state *view, enum pane_id id)
{
    view->pane = id;
    view->pane_scroll = 0;
    view->pane_row = id == PANE_TREE ? view->selection.ancestor_count : 0;
    if (view->pane_size == PANE_HIDDEN)
        view->pane_size = PANE_NORMAL;
}

void pane_move(struct view_state *view, int lines)
{
    const struct pane *pane = panes[view->pane];
    int *moved = pane->is_list ? &view->pane_row : &view->pane_scroll;

    view->pane_has_focus = pane->choose != NULL;
    if (pane->move)
        pane->move(view, lines);
    else
        *moved = max_i64(0, *moved + lines);
}

void pane_click(struct view_state *view, int y, int x)
{
    const struct pane *pane = panes[view->pane];
    int line = y - view->geometry.pane_y - pane->headings;

    if (y < view->geometry.pane_y) {
        for (enum pane_id id = 0; id < PANE_COUNT && x >= 0; x -= tab_width(id++))
            if (x < tab_width(id))
                pane_show(view, id);
    } else if (line >= 0 && pane->choose) {
        view->pane_row = view->pane_scroll + line;
        view->pane_has_focus = true;
        pane->choose(view);
    }
}
