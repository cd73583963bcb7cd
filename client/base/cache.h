/*
 * What is remembered of archives, in directories that are the user's alone. It only saves time: an
 * entry that is stale, damaged or missing is no error, and neither is one that cannot be written.
 */
#pragma once

#include "metrics/util/base.h"

/* The file for the archive `base` among the entries of that kind, for the caller to free; or NULL
 * if there is no private place. Only with `makes` are directories made. */
char *cache_path(const char *kind, const char *base, bool makes);

/* Removes entries that have not been used for a month, and then the least recently used until the
 * others take at most 2 GiB. The latest stays. */
void cache_prune(const char *kind);
