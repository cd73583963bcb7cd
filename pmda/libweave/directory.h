/* A producer's view of the ring directory. Safe in signal handlers; errno is not kept. */
#pragma once

#include "pmda/ring/format.h"
#include "pmda/ring/rules.h"

#include <sys/stat.h>

enum {
    DIRECTORY_PATH_MAX = 1024,
    DIRECTORY_NAME_MAX = 80
};

struct directory {
    char path[DIRECTORY_PATH_MAX - DIRECTORY_NAME_MAX]; /* absolute */
    char boot[RING_BOOT_LENGTH + 1];
    uid_t owner;
    bool has_group;
    bool is_foreign; /* its agent is in another user namespace, and numbers users otherwise */
};

/* False unless `path` is a directory. */
bool directory_find(struct directory *directory, const char *path);

/* Sets `is_foreign`. */
void directory_note_agent(struct directory *directory, const char *rules);

/* The path of this user's file with the given ending. */
void directory_name_file(const struct directory *directory, const char *ending,
                         char path[DIRECTORY_PATH_MAX]);

/* Opens a plain file of this user's, making it if need be. -1 for anything else. */
int directory_open_file(const char *path, struct stat *status);

/* Lets the agent, and nobody else, use a file that has just been made. */
void directory_share_file(const struct directory *directory, int fd);

/* Empty unless the directory's owner, or root, wrote them. Where the file cannot be opened, as
 * after a chroot, `rules` is left as it is. */
void directory_read_rules(const struct directory *directory, char rules[RULES_SIZE_MAX]);

/* Reports records that were lost for want of a ring. It needs no space on the filesystem. */
bool directory_tally(const struct directory *directory, enum ring_account account, uint64_t count);
