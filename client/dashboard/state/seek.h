/* Going to the next match or failure, wherever it is: also in files that do not fit in memory. */
#pragma once

#include "client/dashboard/state/view.h"

/* Goes there at once if that is quick, and else leaves it to seek_advance(). At the end of the data
 * it goes round. The query has the view's pattern, or else `only_failures`. */
void seek_begin(struct view_state *view, struct event_query query);
/* Call it when the matches are counted. Returns whether there was anything to do. */
bool seek_advance(struct view_state *view);

/* After WANTS_FILE_SEARCH: takes every event of the files, and then NULL. The context is the view.
 * Returns whether it wants more. */
bool seek_take(void *context, size_t host, const struct event *event);
/* For SEEK_LOADING. */
const struct found_event *seek_target(const struct seek *seek);
