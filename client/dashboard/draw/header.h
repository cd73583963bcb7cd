/* Draws the lines above the timeline: the state, the filters, the history and the ruler. */
#pragma once

#include "client/dashboard/draw/canvas.h"

void draw_header(const struct canvas *canvas);
