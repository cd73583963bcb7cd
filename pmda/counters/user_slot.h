/* Gives each user a small number, so that what each one uses of a limit can be kept in an array. */
#pragma once

#include "metrics/util/base.h"

enum {
    USER_SLOT_COUNT = 1024
};

/* Call it with the agent's lock held. A user keeps the slot for as long as the agent runs. Once
 * slots run short, a new user shares another user's, but never root's. */
size_t user_slot(uint32_t uid);
