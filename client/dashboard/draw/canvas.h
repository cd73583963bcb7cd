/* What every part of the screen is drawn from, and onto. */
#pragma once

#include "client/dashboard/state/view.h"

struct canvas {
    struct view_state *view;
    const struct model *model;
    const struct store *store;
    const struct axis *axis;
    struct grid *grid;
    struct column_summary *columns; /* scratch space, one for each column of the axis */
};

/* A line of the screen that follows the time axis, in its three parts. */
struct strip {
    struct area label, track, value;
};

/* Also draws the rules between the parts. */
struct strip strip_at(const struct canvas *canvas, int y);
