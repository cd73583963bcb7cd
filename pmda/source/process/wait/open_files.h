/* Finds which process has a pipe, a socket or a locked file open. For one user and one thread. */
#pragma once

#include "metrics/util/table.h"
#include "metrics/util/procfs.h"
#include "pmda/source/process/wait/scan_budget.h"

enum file_use {
    USE_ANY,
    USE_READING,
    USE_WRITING,
    USE_LOCKED,
};

typedef ARRAY_OF(struct open_file) open_file_list;

/* Set `budget`, and the rest to zero. */
struct open_files {
    struct scan_budget *budget;
    id_list likely; /* the caller's: processes to search before all others, oldest first */

    open_file_list of_likely, of_machine; /* sorted */
    struct table asked;                   /* when each inode was first not found */
    int64_t machine_time;                 /* when the search that gave `of_machine` began */

    /* A search of the machine goes on a little at each call, since it may have a million files. */
    id_list unsearched;
    open_file_list found;
    int64_t search_time;
};

enum {
    HOLDER_NONE = 0,
    HOLDER_NOT_YET = -1 /* ask again later */
};

/* The pid, or one of the two above. It is `waiter` itself only if no other process fits, unless
 * `prefers_waiter`. */
int32_t open_files_find(struct open_files *files, const struct file_identity *file,
                        enum file_use use, int32_t waiter, bool prefers_waiter);
bool is_busy_ancestor(int32_t candidate, int32_t pid);
void open_files_free(struct open_files *files);
