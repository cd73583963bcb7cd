/* weave.conf, read and checked by the agent and by every source. It may block, on any thread. */
#pragma once

#include "pmda/access/policy.h"

struct settings {
    struct policy *policy;
    void **of_sources; /* one for each source type */
};

/* A `path` of NULL gives the defaults. So does a missing file, if it is `optional`. */
bool settings_read(struct settings *settings, const char *path, bool optional, struct trust trust,
                   struct error *error);
void settings_free(struct settings *settings);
