/*
 * The discipline keeps the timeline on the time that the node wants: it decides between leaving it
 * alone, slewing and a new epoch, and withdraws bounds that proved wrong. No I/O and no pointers,
 * so it is kept across restarts together with the timeline. One thread at a time.
 */
#pragma once

#include "metrics/clock/timeline.h"
#include "pmda/clock/packet.h"

/* All zeros is new. Its own times are on the raw clock. */
struct discipline {
    uint64_t reference;
    char reference_name[PROBE_NAME_SIZE];
    int64_t confirmed;          /* when all was last known to be well */
    int64_t behind;             /* what was left to slew when it last steered */
    int64_t gap_start, gap_end; /* corrected: the last stretch whose bounds were withdrawn, or 0 */
};

/* Steers from the raw time `now` on. `to_local` leads from the raw clock to that of `status`.
 * `stepped`: since the last call, the clock that the status follows was stepped.
 * Returns whether it withdrew the bounds that were given since `confirmed`. */
bool discipline_steer(struct discipline *discipline, struct timeline *timeline, int64_t now,
                      const struct clock_line *to_local, const struct host_status *status,
                      bool stepped);

/* Fills in what node_resume() needs. False if the timeline was not following another host. */
bool discipline_recall(const struct discipline *discipline, const struct timeline *timeline,
                       const struct clock_line *to_local, struct host_status *status);
