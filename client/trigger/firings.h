/* Which stretches of time the matches of a trigger ask for: merged, and limited in rate. No I/O. */
#pragma once

#include "metrics/util/array.h"
#include "metrics/util/time_range.h"

enum {
    FIRINGS_BURST = 10
};

/* Later matches start another firing, so that a storm meets the limit on the rate. */
#define FIRING_MERGES_FOR (60 * SECOND)

struct firing {
    struct time_range window;
    int64_t first_match;
    int64_t earliest; /* what came before is the previous firing's */
    uint64_t matches;
    uint64_t skipped; /* matches since the previous firing that the rate left out */
    struct time_range skipped_range;
};

/* Set the first three, and the rest to zero. */
struct firings {
    int64_t before, after, holdoff;
    ARRAY_OF(struct firing) queue; /* take from the front, but leave the last */
    int64_t rested_at;             /* when a whole burst is allowed again */
    uint64_t skipped;              /* since the last firing */
    struct time_range skipped_range;
};

/* Times need not come in order. */
void firings_add_match(struct firings *firings, int64_t time);
