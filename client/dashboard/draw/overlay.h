/* The two screens that cover the timeline: the help and the picker of metrics. */
#pragma once

#include "client/dashboard/input/input.h"
#include "client/dashboard/state/view.h"

void overlay_open(struct view *view, enum overlay overlay);
void overlay_handle(struct view *view, const struct input *input);
void overlay_draw(struct view *view, struct grid *grid);
