/*
 * The tables in which running programs list their markers. This sets their modes, takes the hits
 * of those that are only counted, and posts weave.marker.*. For the source's thread.
 */
#pragma once

#include "pmda/source/ring/rule_store.h"

/* Returns the token of the ring's process, or 0. It switches at most about `*allowance` markers,
 * and takes them off that. */
uint32_t markers_update(struct ring_user *user, struct ring_file *ring, struct rule_store *rules,
                        struct sink *sink, int64_t *allowance);

/* Makes each marker's next hit look for a new ring. */
void markers_unbind(struct ring_file *ring);

bool markers_have_pid(int32_t pid);

/* Before the ring is freed. */
void markers_forget(struct ring_user *user, struct ring_file *ring);
