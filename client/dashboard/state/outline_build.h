/* Chooses and orders the lines for the time that is on the screen. */
#pragma once

#include "client/dashboard/state/outline.h"

/* Rebuilds the lines and scrolls to the cursor's. Charts come in the order of `metrics`. */
void outline_build(struct outline *outline, struct time_range range, struct string_list metrics,
                   int height);
