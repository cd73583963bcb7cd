/* Posts weave.clock.* on the registry. */
#pragma once

#include "pmda/clock/clock.h"
#include "pmda/clock/node.h"
#include "pmda/clock/discipline.h"

/* What depends on the moment of a fetch. From any thread. `confirmed` is a raw time, or 0. */
void report_present(struct clock *clock, int64_t confirmed);

/* The rest, from the node's thread. `problem` is why it cannot listen, or NULL. */
void report_node(const struct clock_node *node, const struct discipline *discipline,
                 const char *problem, int64_t now);

const char *node_state_name(enum node_state state);
