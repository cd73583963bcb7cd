/* What /proc says of the threads that kernel events name. */
#pragma once

#include "metrics/pairing/tasks.h"

/* Whether our process ids are the kernel's own, which in a container they are not. */
bool processes_have_kernel_ids(void);

/* A task_finder. */
void processes_find(void *unused, struct task *task);

/* Adds the threads of a process and of its descendants, each followed by a blank. False if there
 * is no such process. */
bool processes_list_family(int32_t pid, struct buffer *tids);
