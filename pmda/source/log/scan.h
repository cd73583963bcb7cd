/* Works out from a log's directories what has happened to its files, a moment ago or while the
 * agent was down. */
#pragma once

#include "pmda/source/log/follower.h"

/* Brings the follower's tails into line with the directories, and has them watched. */
void follower_scan(struct follower *follower);
