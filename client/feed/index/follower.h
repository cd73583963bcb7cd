/*
 * Keeps the index beside an archive that is being written. A thread of the lowest priority reads
 * what the writer has put, so the writer never waits for it. A small archive gets none.
 */
#pragma once

#include "metrics/util/base.h"

struct index_follower;

struct index_follower *follower_new(const char *base, int domain);
/* The archive now has `size` bytes. */
void follower_notify(struct index_follower *follower, uint64_t size);
/* After the archive is closed. The rest is indexed now if `events` is at most as many as are
 * indexed already and `patience` more; otherwise its first reader does that. Frees the follower. */
void follower_finish(struct index_follower *follower, uint64_t events, uint64_t patience);
