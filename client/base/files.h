/* Small jobs on files and paths. Every path that is returned is the caller's to free. */
#pragma once

#include "metrics/util/text.h"

#include <dirent.h>
#include <stdio.h>

/* `name` in the lib/weave directory that belongs to this pmweave. */
char *library_path(const char *name);
/* One of PCP's own programs, such as pmcd. */
char *pcp_program_path(const char *name);
/* Symbolic links stay as they are, and the file need not exist. */
char *absolute_path(const char *path);

/* Whether both exist, and are one. */
bool file_is_same(const char *a, const char *b);
/* Adds the whole file to `contents`. */
bool file_read(const char *path, struct buffer *contents, struct error *error);
/* Writes all of it, waiting if need be. False, with errno, on failure. */
bool descriptor_write(int descriptor, struct text data);
/* A new file is for its owner alone. */
bool file_write(const char *path, struct text contents, struct error *error);
/* A private file without a name, in TMPDIR, to write and read back. NULL, with errno, on failure.
 */
FILE *file_open_temporary(void);
/* Who holds a lock of fcntl(2) on the file: 0 for nobody, and -1 for a process of unknown id. */
pid_t file_lock_holder(const char *path);
/* The line of a program's log that best says why it failed, or "". */
char *file_last_complaint(const char *path);

struct directory_listing {
    struct dirent **entries; /* sorted by name */
    size_t count;
};

/* Empty if it cannot be read. */
struct directory_listing directory_list(const char *path);
void directory_listing_free(struct directory_listing *listing);

/* Makes what is missing of `path` and its parents, for the owner alone. */
bool directory_make(const char *path, struct error *error);
/* A new directory for the owner alone, in memory if there is room; NULL on failure. If this
 * process dies without removing it, a later call does. */
char *directory_make_scratch(struct error *error);
/* Safe where other users can write inside it: no link leads it elsewhere. */
void directory_remove(const char *path);
