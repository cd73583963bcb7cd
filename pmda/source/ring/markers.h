/*
 * The tables in which running programs list their markers. This sets their modes, takes the hits
 * of those that are only counted, and posts weave.marker.*. For the source's thread.
 */
#pragma once

#include "pmda/source/ring/reaper.h"
#include "pmda/source/ring/rulebook.h"

/* `all` is the list of rings. Also tells the reaper which processes are alive. */
void markers_tend(struct ring_file *ring, const struct ring_file *all, struct rulebook *book,
                  struct sink *sink, struct reaper *reaper);

bool markers_have_pid(const struct ring_file *ring, int32_t pid);

/* Before the ring is freed. */
void markers_forget(struct ring_file *ring);
