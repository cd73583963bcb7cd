/* Puts the parts of the screen together. */
#pragma once

#include "client/dashboard/state/view.h"

/* The view must be fresh from view_update(). */
void draw_frame(struct view_state *view, struct grid *grid);
