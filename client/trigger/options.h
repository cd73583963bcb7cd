/* What `pmweave record --trigger` was asked to do, beyond what any recording is. */
#pragma once

#include "client/record/options.h"

struct trigger_options {
    const char *filter; /* which is known to compile */
    int64_t before, after, holdoff;
    size_t memory;
};
