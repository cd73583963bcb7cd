/*
 * The ring directory: finds the rings and tallies in it, and trusts nothing there. Files with
 * other names are left alone. For the source's thread.
 */
#pragma once

#include "pmda/source/ring/losses.h"

#include <dirent.h>

struct finder {
    const char *path;
    struct sink *sink;
    DIR *directory; /* NULL while it cannot be opened */
    char boot[RING_BOOT_LENGTH + 1];
    struct ring_file *rings;
    struct tally_file *tallies;
    bool has_searched; /* to the end, at least once */
    uint64_t refused;
    struct error problem, last_problem;
};

/* Makes the directory if it is missing. */
void finder_open(struct finder *finder, const char *path, struct sink *sink);
/* The caller has removed all rings. */
void finder_close(struct finder *finder);

/* Adds new rings, and reports what the tallies have gained. Of a huge directory it reads a part. */
void finder_search(struct finder *finder);

/* Takes the ring off the list and frees it. With `unlink`, its file goes too. */
void finder_remove(struct finder *finder, struct ring_file *ring, bool unlink);

/* Clears a name in the directory, whatever it is the name of. */
bool finder_clear_name(struct finder *finder, const char *name);
