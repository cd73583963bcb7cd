/* Removing what an agent has made in tracefs, also when it does not live to do so itself. */
#pragma once

#include "metrics/util/text.h"

#include <sys/types.h>

/* Removes the instances and uprobes of agents that are gone. Those of a living one are busy. */
void cleanup_sweep(void);

/* Removes the uprobes of one group. */
void cleanup_remove_uprobes(const char *group);

/* A small process that outlives the agent, to remove the instances that begin with `name` and the
 * uprobes of the group `name`. */
struct cleanup {
    pid_t pid; /* 0 if there is none */
    int lifeline;
};

bool cleanup_start(struct cleanup *cleanup, const char *tracefs, const char *name,
                   struct error *error);
/* Lets it do its work, and waits for it. */
void cleanup_dismiss(struct cleanup *cleanup);
