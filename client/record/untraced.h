/*
 * Finds the shells of a recorded command that are cut off from tracing, because their environment
 * was cleared, as by `env -i` or sudo(8), or because they do not read BASH_ENV. It samples, so it
 * misses those that live only briefly.
 */
#pragma once

#include "metrics/util/procfs.h"
#include "metrics/util/table.h"

/* All zeros has found none. */
struct untraced_finder {
    struct table sightings; /* from a pid to how often it was seen untraced */
};

/* Adds to `found` the descendants of `command`, or itself, that have not been found before. */
void untraced_find(struct untraced_finder *finder, pid_t command, const char *rings,
                   id_list *found);
void untraced_finder_free(struct untraced_finder *finder);
