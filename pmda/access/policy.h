/* What weave.conf says of who may see what: [access], and the readers of other sections. */
#pragma once

#include "metrics/filter/filter.h"
#include "pmda/access/readers.h"

/* Each may be UID_UNKNOWN. */
struct special_users {
    uint32_t owner; /* of a private host */
    uint32_t pcp;   /* pmproxy fetches as this user for anyone who asks */
};

enum access_level {
    ACCESS_NONE,
    ACCESS_SOME,
    ACCESS_ALL
};

struct access_rule {
    enum access_level level;
    struct filter *filter; /* test it only with the agent's lock held */
};

/* All zeros but `special` is the default. */
struct policy {
    struct special_users special;
    struct access_rule remote, pcp;
    bool counters_are_public;
    struct readers readers;
};

/* Reads the section [access]. */
bool policy_read(struct policy *policy, const struct config_section *section, struct error *error);
void policy_free(struct policy *policy);

/* Whether the client sees everything and may control tracing: root, or a private host's owner. */
bool policy_is_admin(const struct policy *policy, const struct identity *who);

/* The rule of [access] that decides what the client sees, or NULL if its uid does. */
const struct access_rule *policy_rule_for(const struct policy *policy, const struct identity *who);
