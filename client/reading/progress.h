/* Tells on stderr how far the reading of files has come, once it has taken a while. */
#pragma once

#include "client/feed/feed.h"

/* All zeros at the start. For the main thread. */
struct progress {
    int64_t due;
    unsigned calls;
    bool is_on_screen;
};

/* Cheap enough to call for every item. `is_idle` when there was none. */
void progress_update(struct progress *progress, const struct feed *feed, bool is_idle);
void progress_end(struct progress *progress);
