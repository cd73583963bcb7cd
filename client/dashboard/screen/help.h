/* Draws the help, from the tables of keys and commands. */
#pragma once

#include "client/dashboard/state/view.h"

void draw_help(struct view_state *view, struct grid *grid);
