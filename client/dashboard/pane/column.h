/* What the cursor's cell is made of, where it merges many events. */
#pragma once

#include "client/dashboard/analysis/tally.h"
#include "client/dashboard/draw/canvas.h"

/*
 * Counts the events in the cell by what colours them. `*is_cut` says that there were too many, and
 * only the first were counted. False if the cell merges nothing. Clear the tally in either case.
 */
bool column_count(const struct canvas *canvas, struct tally *tally, bool *is_cut);
/* "120 events: EX 62%, PR 38%". */
void column_draw(const struct canvas *canvas, struct area area, const struct tally *tally,
                 bool is_cut);
