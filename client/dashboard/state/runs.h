/* The view's list of runs, and the run that it shows. */
#pragma once

#include "client/dashboard/state/view.h"

void runs_forget(struct view_state *view);
/* Lists the runs of the events that are in memory. */
void runs_list_held(struct view_state *view);
/* Fits a run of that list, and selects its root. With NULL it fits everything. */
void runs_go_to(struct view_state *view, const struct run_summary *run);
/* Says which run the sources are narrowed to; NULL for none. */
void runs_note_shown(struct view_state *view, const struct run_summary *run);
