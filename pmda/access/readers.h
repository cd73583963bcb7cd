/* The `readers` of [log] and [kernel] sections: users and @groups who may see those events. */
#pragma once

#include "pmda/access/policy.h"

/* One of uid and gid is set. */
struct reader {
    uint32_t audience;
    uint32_t uid, gid;
};

/* Adds those of every section to the policy. */
bool readers_read(struct policy *policy, const struct config *config, struct error *error);

bool reader_is(const struct reader *reader, const struct identity *who);
