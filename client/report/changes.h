/* What changed between two runs. */
#pragma once

#include "client/report/profile.h"

/* One of the two may be NULL. */
struct change {
    const struct entry *before, *after;
    int64_t growth; /* of self time; for functions, of total time */
};

struct comparison {
    const struct profile *before, *after;
    ARRAY_OF(struct change) changes[BY_FAILURE]; /* by ranking, the largest either way first */
};

/* It points into the profiles. */
struct comparison compare_profiles(const struct profile *before, const struct profile *after);
void comparison_free(struct comparison *comparison);
