/* The directory of a trigger, with a directory for each set of archives. The oldest sets go. */
#pragma once

#include "metrics/util/array.h"
#include "metrics/util/text.h"

struct shelved_set {
    char *path;
    uint64_t size;
};

struct shelf {
    const char *directory;
    int lock;
    bool is_new;
    ARRAY_OF(struct shelved_set) sets; /* the oldest first */
};

/* Makes the directory or finds the sets in it, and keeps other triggers out. Close it even if this
 * fails. */
bool shelf_open(struct shelf *shelf, const char *directory, struct error *error);
void shelf_close(struct shelf *shelf);

/* Makes the directory of a new last set, named after `time`. `note` says what it is of. */
bool shelf_add_set(struct shelf *shelf, int64_t time, struct text note, struct error *error);
/* Removes sets other than the last until all fit in `limit`. Returns how many. */
size_t shelf_prune(struct shelf *shelf, uint64_t limit);
