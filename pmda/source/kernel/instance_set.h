/* A session's instances, and the processes that they follow. For the source's thread. */
#pragma once

#include "pmda/source/kernel/flow.h"
#include "pmda/source/kernel/instance.h"

/* Set the first three, which must outlive it, and the rest to zero. */
struct instance_set {
    const char *name;
    const struct kernel_settings *settings;
    struct flow *flow; /* it reads the instances, and is told who is followed */

    struct instance instances[INSTANCE_COUNT];
    bool is_following;
    ARRAY_OF(int32_t) followed;
};

/* Makes the instance if need be. It is off until instance_set_switch(). */
bool instance_set_open(struct instance_set *set, enum instance_role role, struct error *error);
void instance_set_switch(struct instance_set *set, bool on);
/* After flow_free(). */
void instance_set_close(struct instance_set *set);

/* Adds a process, its threads and its descendants, unless it has been added before. */
bool instance_set_follow(struct instance_set *set, int32_t pid, struct error *error);
/* Tells the flow again whom the kernel follows, for when births may have been lost. */
void instance_set_recall_followed(struct instance_set *set);
