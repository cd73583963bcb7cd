/* Takes a scan through what an index covers, and reads no more of the archive than it must. */
#pragma once

#include "client/feed/file/scan.h"

enum walk_result {
    WALK_DONE,
    WALK_CANCELLED,
    WALK_MISLED, /* the index is damaged, or not of these records; read on from where the scan is */
};

enum walk_result walk_index(struct scan *scan, struct archive_index *index);

/* About how many of the events that it covers end in `range`, on the agent's clock. */
double walk_estimate(struct archive_index *index, struct time_range range);
