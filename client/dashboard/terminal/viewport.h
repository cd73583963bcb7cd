/* A rectangle of a grid that shows part of a longer list of lines. */
#pragma once

#include "client/dashboard/terminal/grid.h"

struct viewport {
    struct grid *grid;
    int top, height, left, width;
    int scroll; /* lines above the rectangle */
    int count;  /* lines added so far */
};

/* Adds a line. The result has no room if the line is scrolled out of sight. */
struct area viewport_line(struct viewport *viewport);
/* Takes the first line for a heading that does not scroll. */
struct area viewport_heading(struct viewport *viewport);
/* Splits off the right `width` columns, and draws a rule between the two parts. */
struct viewport viewport_split(struct viewport *viewport, int width);
