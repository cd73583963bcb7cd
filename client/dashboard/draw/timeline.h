/* Draws the outline's lines: headings, labels, each host's health, and the cursor over them. */
#pragma once

#include "client/dashboard/draw/canvas.h"

void draw_timeline(const struct canvas *canvas);
