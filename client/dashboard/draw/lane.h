/* Draws a row of a lane: bars for wide spans, shades where spans merge, and points. */
#pragma once

#include "client/dashboard/draw/canvas.h"

void draw_lane(const struct canvas *canvas, const struct outline_line *line, struct strip *strip);
/* Merges the lanes that `covers` chooses into one track. */
void draw_activity(const struct canvas *canvas, struct area track,
                   bool (*covers)(const void *context, const struct lane *lane),
                   const void *context);
