/* Remembers the runs of each archive, in the cache. */
#pragma once

#include "client/analysis/runs.h"
#include "client/archive/volumes.h"

/* All zeros is one that has not been used yet. */
struct run_cache {
    bool is_pruned;
    struct buffer key; /* of the archive that was last asked for */
};

/* Adds the archive's runs to an empty list. False if they are not known. */
bool run_cache_load(struct run_cache *cache, const struct archive *archive, struct run_list *list);
/* For the archive of the last run_cache_load(), as it was then. `list` is finished. */
void run_cache_save(struct run_cache *cache, const struct archive *archive,
                    const struct run_list *list);
void run_cache_close(struct run_cache *cache);

/* An entry, without its key and checksum. Decoding fails on one that is malformed. */
void run_cache_encode(struct buffer *entry, const struct run_list *list);
bool run_cache_decode(struct text entry, struct run_list *list);
