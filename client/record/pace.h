/* Decides whether standard records keep up with a host's events. No I/O. */
#pragma once

#include "client/feed/types/observer.h"

/* All zeros has seen no batch. */
struct pace {
    bool has_begun, was_behind;
    int64_t produced; /* these three as of the batch before */
    size_t records;
    int64_t time;
    int64_t packs_until;
};

/* Call it for every batch. Returns whether this one is to stay a packed block. */
bool pace_needs_packing(struct pace *pace, const struct fetched *fetched, int64_t now);
