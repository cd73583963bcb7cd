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
/* The recorder is behind its host, so indexing pauses for a moment. */
void follower_hold(struct index_follower *follower);
/* After the archive is closed, with that many `events`. If at most `patience` of them are not
 * indexed yet, they are now; otherwise its first reader does that. Frees the follower. */
void follower_finish(struct index_follower *follower, uint64_t events, uint64_t patience);
