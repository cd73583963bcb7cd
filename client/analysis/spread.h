/* How the instances of one line, command or function differ: by length and by host. */
#pragma once

#include "client/trace/store.h"
#include "metrics/util/histogram.h"

enum {
    SLOWEST_KEPT = 3
};

struct timed_instance {
    record_ref ref;
    uint32_t host;
    int64_t time, length, self;
};

struct host_part {
    uint32_t host;
    int64_t total, self;
    struct histogram lengths;
};

struct spread {
    struct histogram lengths;
    struct timed_instance slowest[SLOWEST_KEPT]; /* the longest first; NO_RECORD past the last */
    ARRAY_OF(struct host_part) hosts;            /* by number; empty until there are two */

    /* Private. */
    int64_t total, self;
};

struct spread *spread_new(struct timed_instance first);
void spread_add(struct spread *spread, const struct timed_instance *instance);
void spread_free(struct spread *spread);
