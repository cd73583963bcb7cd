/* What a process has used. */
#pragma once

#include "metrics/util/base.h"

enum usage_kind {
    USAGE_CPU,
    USAGE_RUNNABLE,
    USAGE_MAX_RSS,
    /* For these the kernel adds what the children that it has waited for used. */
    USAGE_MAJOR_FAULTS,
    USAGE_READ,
    USAGE_WRITTEN,
    USAGE_DISK_READ,
    USAGE_DISK_WRITTEN,
    USAGE_COUNT
};

struct process_usage {
    int64_t of[USAGE_COUNT]; /* -1 for what is not known */
};

#define USAGE_UNKNOWN ((struct process_usage){{[0 ... USAGE_COUNT - 1] = -1}})
