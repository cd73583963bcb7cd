/* Keeps a view in step with its model, its settings and the size of the screen. */
#pragma once

#include "client/dashboard/state/view.h"

/* Call it before drawing, and before handling a key. `clock` is monotonic. */
void view_update(struct view_state *view, int width, int height, int64_t clock);
/* The same, with the size and the clock as they were. */
void view_refresh(struct view_state *view);
