/*
 * The ring directory: finds the rings and tallies in it, and trusts nothing there. Files with
 * other names are left alone. For the source's thread.
 */
#pragma once

#include "metrics/util/table.h"
#include "pmda/source/ring/losses.h"

#include <dirent.h>

struct ring_files {
    const char *path;
    struct sink *sink;
    DIR *directory; /* NULL while it cannot be opened */
    char boot[RING_BOOT_LENGTH + 1];
    struct ring_user *users; /* who have a ring; the busy ones come first */
    bool may_have_ringless_user;
    struct hash_table rings; /* by inode */
    size_t rings_max;
    struct table tallies;    /* of struct tally_file, by name */
    struct table unreadable; /* the uids whose rings were reported as such */

    bool is_scanning;     /* a scan has stopped part of the way */
    uint64_t scans;       /* how often the directory has been read */
    int64_t scan_began;   /* raw time */
    int64_t known_until;  /* every ring from before this raw time has been seen; 0 at first */
    int64_t scanned_time; /* the directory's, if it need not be read until that changes; else 0 */
    uint64_t refused;
    struct error problem, last_problem;
};

/* Makes the directory if it is missing. */
void ring_files_open(struct ring_files *files, const char *path, struct sink *sink);
/* The caller has removed all rings. */
void ring_files_close(struct ring_files *files);

/* Adds new rings, and reports what the tallies have gained. Of a huge directory it reads a part. */
void ring_files_scan(struct ring_files *files);

/* After `is_busy` has changed. Returns how many users are not busy. */
size_t ring_files_sort_users(struct ring_files *files);

/* A user leaves a seventeenth of the room to the others. */
static inline bool ring_files_have_room(const struct ring_files *files,
                                        const struct ring_user *user)
{
    return user->ring_count < 16 * (files->rings_max - files->rings.count);
}

/* Frees the ring. With `unlink`, its file goes too. */
void ring_files_remove(struct ring_files *files, struct ring_user *user, struct ring_file *ring,
                       bool unlink);

/* Clears a name in the directory, whatever it is the name of. */
bool ring_files_clear_name(struct ring_files *files, const char *name);
