/* Takes into the tree what a process's sampler has seen. For the source's thread. */
#pragma once

#include "metrics/util/procfs.h"
#include "pmda/source/process/tree.h"

/* Whether it is still a copy of the recorder, which has yet to let it run its program. */
bool process_is_held(const struct process *process);

/* Within a batch, after a look. */
void findings_take(struct process_tree *tree, struct process *process);
/* Within a batch. None of them was its child before `since`. */
void findings_add_children(struct process_tree *tree, struct process *parent,
                           const id_list *children, int64_t since, bool are_orphans);
