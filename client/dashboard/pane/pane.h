/* What a pane provides, and what panes share. Each pane is a file; panes.c lists them. */
#pragma once

#include "client/dashboard/draw/canvas.h"
#include "client/dashboard/terminal/viewport.h"

struct pane {
    const char *name;
    bool is_list; /* J and K move a mark, and do not just scroll */
    int headings; /* lines that do not scroll */
    /* Returns the number of lines, without the headings. */
    int (*draw)(const struct canvas *canvas, struct viewport *viewport);
    /* The rest may be NULL. */
    void (*move)(struct view_state *view, int lines);          /* replaces the usual J and K */
    void (*choose)(struct view_state *view);                   /* Enter or a click on `pane_row` */
    struct text (*marked_name)(const struct view_state *view); /* the name on `pane_row`, or "" */
};

extern const struct pane detail_pane, tree_pane, stats_pane, events_pane, legend_pane, clocks_pane,
    causes_pane;

/* Adds a line of a list, with a mark if it is the view's `pane_row`. */
struct area pane_list_line(struct viewport *viewport, const struct view_state *view);
/* Writes an event's fields as KEY=VALUE words, but for the key `skipped`. */
void draw_fields(struct area *area, struct text fields, struct text skipped);

/* Says that it is `doing` something, and how far the files have been read for that. */
void pane_draw_waiting(const struct canvas *canvas, struct area area, const char *doing);
