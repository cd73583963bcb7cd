/* A producer's view of the ring directory. Call these under process_lock(). */
#pragma once

#include "pmda/ring/format.h"
#include "pmda/ring/rules.h"

#include <sys/stat.h>

enum {
    DIRECTORY_PATH_MAX = 1024,
    DIRECTORY_NAME_MAX = 80
};

struct ring_directory {
    char path[DIRECTORY_PATH_MAX - DIRECTORY_NAME_MAX]; /* absolute */
    char boot[RING_BOOT_LENGTH + 1];
    uid_t owner;
    bool has_group;
    bool is_foreign; /* its agent is in another user namespace, and numbers users otherwise */
};

/* False unless `path` is a directory. */
bool directory_find(struct ring_directory *directory, const char *path);

/* Sets `is_foreign`. */
void directory_note_agent(struct ring_directory *directory, const char *rules);

/* The path of one of this user's rings. `number` tells private rings apart. */
void directory_name_ring(const struct ring_directory *directory, enum ring_role role,
                         uint32_t number, char path[DIRECTORY_PATH_MAX]);

/* Opens a plain file of this user's, making it if need be. -1 for anything else. */
int directory_open_file(const char *path, int flags, struct stat *status);

/* Lets the agent, and nobody else, use a file that has just been made. */
void directory_share_file(const struct ring_directory *directory, int fd);

/* Empty unless the directory's owner, or root, wrote them. Where the file cannot be opened, as
 * after a chroot, `rules` is left as it is. */
void directory_read_rules(const struct ring_directory *directory, char rules[RULES_SIZE_MAX]);

/* Reports records that were lost for want of a ring. It needs no space on the filesystem. */
bool directory_tally(const struct ring_directory *directory, enum ring_account account,
                     uint64_t count);
