/* Knows the copy of a log among the files of a listing, before and after the log's truncation. */
#pragma once

#include "pmda/source/log/tail.h"

/* Whether `file`, open as `opened`, holds what the tail has read, or the start of that. */
bool copy_is_of(const struct tail *tail, const struct found_file *file, int opened);

/* Whether it has the owner, group and mode of the tail's file, as rotation leaves them. */
bool copy_is_owned_like(const struct tail *tail, const struct found_file *file);

/* The longest copy in which the tail can go on, open in `*descriptor`; or NULL. */
struct found_file *copy_find(struct listing *listing, const struct tail *tail, int *descriptor);

/* Whether lines may have been written to the truncated file that were neither read nor are in
 * `copy`, which is NULL if there is none. */
bool copy_may_lack_lines(const struct tail *tail, const struct found_file *copy);

/* Whether names and times allow that `file` was copied from the tail's file as that is now. The
 * tail must have a name and an open file. */
bool copy_may_be_made_from(const struct tail *tail, const struct found_file *file);
