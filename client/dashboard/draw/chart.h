/* Draws a counter: solid up to its least value in each column, and paler up to its greatest. */
#pragma once

#include "client/dashboard/draw/canvas.h"

void draw_chart(const struct canvas *canvas, const struct outline_line *line, struct strip *strip);
/* While the view follows the present, this is the last reading. */
struct curve_summary chart_at_cursor(const struct view_state *view, const struct chart *chart);
