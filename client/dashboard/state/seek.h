/* Going to an event, wherever it is: also in files that are not held whole. */
#pragma once

#include "client/dashboard/state/view.h"

/* Goes to the next match or failure: at once if that is quick, and else later. At the end of the
 * data it goes round. The query has the view's pattern, or else `only_failures`. */
void seek_begin(struct view_state *view, struct event_query query);
/* Call it when the matches are counted. Returns whether there was anything to do. */
bool seek_advance(struct view_state *view);
/* Ends the move at that record of the model's, or with NO_RECORD says that there is none. */
void seek_end(struct view_state *view, record_ref ref, bool went_round);

/* For an action that lacks a relative of the selection. Returns whether the files will be read for
 * it, and the action run again. */
bool seek_relatives(struct view_state *view, view_action *retry, bool wants_child);
