/*
 * While the agent is away, a file can take a log's name, fill, and be rotated to a name that we do
 * not know or may not read. This looks for the traces that such a file leaves.
 */
#pragma once

#include "pmda/source/log/follower.h"

/* The path of a file that gives cause to suspect it, or NULL. `listing` has the others too, and the
 * follower has yet to act on it. */
const char *gaps_find(const struct follower *follower, struct listing *listing);
