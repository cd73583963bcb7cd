/* What changed between two runs. */
#pragma once

#include "client/report/run.h"

/* One of the two may be NULL. */
struct entry_change {
    const struct profile_entry *before, *after;
    int64_t growth; /* of self time; for functions, of total time */
};

struct comparison {
    const struct profiled_run *before, *after;
    ARRAY_OF(struct entry_change)
    changes[BY_SYSTEM]; /* by ranking, the largest either way first */
};

/* It points into the runs. */
struct comparison compare_runs(const struct profiled_run *before, const struct profiled_run *after);
void comparison_free(struct comparison *comparison);
