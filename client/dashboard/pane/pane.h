/* The panes below the timeline. Each is a file that defines one of these. */
#pragma once

#include "client/dashboard/draw/draw.h"

/* The lines of a pane, of which those that it is scrolled to are drawn. */
struct sheet {
    struct grid *grid;
    int top, height, left, width;
    int scroll;
    int count; /* so far */
};

/* The next line; its pen writes nothing if the line is not on the screen. */
struct pen sheet_line(struct sheet *sheet);
/* The same for a line of a list, which is marked if it is the view's `pane_row`. */
struct pen sheet_item(struct sheet *sheet, const struct view *view);
/* Takes the first line for a heading that does not scroll. */
struct pen sheet_heading(struct sheet *sheet);
/* Takes the right `width` columns for a sheet of their own, behind a rule. */
struct sheet sheet_split(struct sheet *sheet, int width);

struct pane {
    const char *name;
    bool is_list; /* J and K move a mark, and do not just scroll */
    int headings;
    /* Returns the number of its lines, headings aside. */
    int (*draw)(const struct frame *frame, struct sheet *sheet);
    void (*move)(struct view *view, int lines); /* NULL for the usual */
    void (*choose)(struct view *view);          /* Enter or a click on `pane_row`; may be NULL */
};

extern const struct pane detail_pane, tree_pane, stats_pane, events_pane, legend_pane, clocks_pane;
extern const struct pane *const panes[PANE_COUNT];
extern const char *const pane_size_names[PANE_SIZE_COUNT];

void pane_draw(const struct frame *frame);
void pane_show(struct view *view, enum pane_id id);
void pane_move(struct view *view, int lines);
/* `y` is on the tabs or below. */
void pane_click(struct view *view, int y, int x);
/* The name on the marked line of the statistics or the legend, if one of them has the focus. */
struct text pane_marked_name(const struct view *view);

/* Adds an event's fields as KEY=VALUE words. */
void draw_fields(struct pen *pen, struct text fields);
