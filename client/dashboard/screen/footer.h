/* Draws the last lines: the prompt or a message, and the commonest keys. */
#pragma once

#include "client/dashboard/draw/canvas.h"

void draw_footer(const struct canvas *canvas);
