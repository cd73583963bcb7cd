/* Arrows over the timeline, for the selected span's messages and waits. */
#pragma once

#include "client/dashboard/draw/canvas.h"

/* Call it after the lines are drawn. */
void draw_connectors(const struct canvas *canvas);
