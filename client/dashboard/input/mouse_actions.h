/* What clicks, drags and the wheel do, by where on the screen they are. */
#pragma once

#include "client/dashboard/state/view.h"
#include "client/dashboard/terminal/user_input.h"

void act_mouse(struct view_state *view, const struct user_input *input);
