/*
 * Where an export goes. A file or directory is written under a temporary name beside its own, for
 * its owner alone, and renamed when it is whole. After a failure nothing more is written.
 */
#pragma once

#include "metrics/util/text.h"

struct destination {
    char *path;
    char *temporary;       /* NULL for a stream, such as "-" or a FIFO */
    int descriptor;        /* -1 for a directory */
    struct buffer pending; /* for a file: add to it, and call destination_flush() */
    struct error failure;
    struct error warning; /* about an export that is whole, but may not be what was meant */
};

/* A directory must be new or empty. */
bool destination_open(struct destination *destination, const char *path, bool is_directory);

static inline bool destination_is_well(const struct destination *destination)
{
    return !destination->failure.message[0];
}

void destination_flush(struct destination *destination);
/* Replaces the first bytes of a file that is no stream. */
void destination_rewrite_start(struct destination *destination, struct text data);
/* Adds to the file `name` in `folder`, within a directory. Both are made if need be. */
void destination_append(struct destination *destination, const char *folder, const char *name,
                        struct text data);

/* Unless `keep`, or after a failure, what was written is removed. `failure` stays readable. */
void destination_close(struct destination *destination, bool keep);
