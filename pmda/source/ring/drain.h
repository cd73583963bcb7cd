/* Moves the records of a ring into the sink. For the source's thread. */
#pragma once

#include "pmda/source/ring/reaper.h"

struct drainer;

struct drainer *drainer_new(struct sink *sink, struct reaper *reaper, int64_t time_shift);
void drainer_free(struct drainer *drainer);

/* Reads for some milliseconds at most, and sets `is_caught_up`. Returns the bytes read. */
size_t drainer_pass(struct drainer *drainer, struct ring_file *ring);
