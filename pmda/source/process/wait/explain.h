/* Finds out what a sleeping thread waits for, and who is at the other end. For one thread. */
#pragma once

#include "pmda/source/process/wait/open_files.h"
#include "pmda/source/process/wait/sockets.h"
#include "pmda/source/process/wait/wait.h"

/* What has been found out with one user's rights. */
struct explainer {
    struct scan_budget budget;
    struct open_files files;
    struct socket_table sockets;
};

/* It must not move afterwards. */
void explainer_init(struct explainer *explainer);
void explainer_free(struct explainer *explainer);

/* `state` is the thread's letter in /proc. `wait` holds its last wait, which is kept if this is the
 * same one. False if the thread has woken. */
bool explain_wait(struct explainer *explainer, int32_t pid, int32_t tid, char state,
                  const struct wait *before_stop, struct wait *wait);
