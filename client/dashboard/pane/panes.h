/* The table of panes, and the tabbed space below the timeline that shows one of them. */
#pragma once

#include "client/dashboard/pane/pane.h"

extern const struct pane *const panes[PANE_COUNT];
extern const char *const pane_size_names[PANE_SIZE_COUNT];

void pane_draw(const struct canvas *canvas);
void pane_show(struct view_state *view, enum pane_id id);
void pane_move(struct view_state *view, int lines);
/* `y` is on the tabs or below. */
void pane_click(struct view_state *view, int y, int x);
