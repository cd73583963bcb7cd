/* Numbers the users, so that how much of something each holds can be kept in an array. Call it
 * with the agent's lock held. */
#pragma once

#include "metrics/util/base.h"

enum {
    SHARE_COUNT = 1024
};

/* The same for as long as the agent runs. Only once the numbers run short is a newcomer given
 * another user's, and never root's. */
size_t share_of(uint32_t uid);
