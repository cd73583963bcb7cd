/* Finds the files of PCP archives by name. */
#pragma once

#include "client/archive/volumes.h"
#include "client/base/files.h"

/* If `path` ends as the name of an archive's file does: the rest, for the caller to free. */
char *archive_base_of(const char *path);

/* The paths of the files that exist with that base, up to a NULL. Free them and the array. */
char **archive_list_files(const char *base);
/* Whether there is any. */
bool archive_exists(const char *base);
/* False if one of them is no archive's, as a rotated log BASE.1 is not, or if the archive is
 * being written. */
bool archive_name_is_usable(const char *base, struct error *error);
/* Only under a name that is usable. */
void archive_remove(const char *base);

/* 1 if it is found; 0 if no archive has that name; -1, with `error`, if it is unreadable. `listing`
 * is of the archive's directory, to save reading that for each one in it; or NULL. */
int archive_find(const char *base, const struct directory_listing *listing, struct archive *archive,
                 struct error *error);
/* Only its base and volumes, which opens none of its files. */
struct archive archive_list(const char *base, const struct directory_listing *listing);
void archive_free(struct archive *archive);
