/* A session's instances, and the processes that they follow. For the source's thread. */
#pragma once

#include "pmda/source/kernel/flow.h"
#include "pmda/source/kernel/instance.h"

/* Set the first three, which must outlive it, and the rest to zero. */
struct places {
    const char *name;
    const struct kernel_settings *settings;
    struct flow *flow; /* it reads the instances, and is told who is followed */

    struct instance instances[PLACE_COUNT];
    bool is_following;
    ARRAY_OF(int32_t) followed;
};

/* Makes the instance if need be. It is off until places_switch(). */
bool places_open(struct places *places, enum place place, struct error *error);
void places_switch(struct places *places, bool on);
/* After flow_free(). */
void places_close(struct places *places);

/* Adds a process, its threads and its descendants, unless it has been added before. */
bool places_follow(struct places *places, int32_t pid, struct error *error);
/* Tells the flow again whom the kernel follows, for when births may have been lost. */
void places_recall_followed(struct places *places);
