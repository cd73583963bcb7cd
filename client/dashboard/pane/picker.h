/* Lists to pick from: metrics, and runs. One covers the whole screen, and typing narrows it. */
#pragma once

#include "client/dashboard/state/view.h"
#include "client/dashboard/terminal/user_input.h"

/* These are for the view's overlay. */
void picker_draw(struct view_state *view, struct grid *grid);
/* For a click, or a key that does not scroll. */
void picker_handle(struct view_state *view, const struct user_input *input);
