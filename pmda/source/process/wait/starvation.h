/* Why a thread that could run does not: a cgroup's quota, or another process. For one thread. */
#pragma once

#include "metrics/util/procfs.h"
#include "pmda/source/process/wait/scan_budget.h"
#include "pmda/source/process/wait/wait.h"

/* What the machine's processes used lately, as far as one user may see. All zeros is unknown. */
struct cpu_users {
    ARRAY_OF(struct cpu_user) all; /* by pid */
    int64_t time, since;
};

/* All zeros at the start of each starved wait. */
struct throttling {
    int64_t time, total;
};

/* Both answers compare two looks, so call it again while `wait` stays incomplete. */
void explain_starvation(struct cpu_users *users, struct scan_budget *budget, int32_t pid,
                        int32_t tid, struct throttling *throttling, struct wait *wait);
