/* How much of something each user holds, for limits by uid. It needs no memory of its own,
 * since users whose uids differ by a multiple of 1,020 share a count. */
#pragma once

#include "metrics/base.h"

enum {
    SHARE_COUNT = 1021
};

/* Root's share is root's alone. */
static inline size_t share_of(uint32_t uid)
{
    return uid == 0 ? 0 : 1 + uid % (SHARE_COUNT - 1);
}
