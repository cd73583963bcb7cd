/* Moves the records of rings into the sink. For the source's thread. */
#pragma once

#include "pmda/source/ring/reaper.h"

struct drainer;

struct drainer *drainer_new(struct sink *sink, struct reaper *reaper, int64_t time_shift);
void drainer_free(struct drainer *drainer);

/* Reads a user's rings for some milliseconds, and sets `backlog` and `is_behind`. Returns the bytes
 * read. `knows_all` says that no ring from before the last pass is still to be found. */
size_t drainer_pass(struct drainer *drainer, struct ring_user *user, bool knows_all);
