/* `pmweave record --trigger`: a flight recorder for live hosts. */
#pragma once

#include "client/record/options.h"

struct trigger_options {
    const char *filter; /* which is known to compile */
    int64_t before, after, holdoff;
    size_t memory;
};

/* Returns the exit status. */
int trigger_run(const struct record_options *recording, const struct trigger_options *options);
