/* Which events and counters one client may see. Test them with the agent's lock held. */
#pragma once

#include "pmda/access/policy.h"
#include "pmda/counters/registry.h"

struct rights {
    enum access_level level;
    bool sees_all_counters;
    struct text host; /* what `host` is in the filter */

    /* For ACCESS_SOME: the policy's filter, or else the client's uid and the sections it reads. */
    struct filter *filter;
    uint32_t uid;
    ARRAY_OF(uint32_t) audiences;
};

/* They are valid as long as `policy` and `host` are. */
struct rights rights_of(const struct policy *policy, const struct identity *who, struct text host);
void rights_free(struct rights *rights);

enum access_level rights_level(const struct policy *policy, const struct identity *who);

/* Whether the client may see any events besides those of its user's own programs. */
static inline bool rights_go_beyond_own(const struct rights *rights)
{
    return rights->level == ACCESS_ALL || rights->filter || rights->audiences.count > 0;
}

/* A loss is shown if what was lost might have been. */
bool rights_show_event(const struct rights *rights, const struct event *event);

/* A counter is shown only if every event that it counts would be. For a counter_query. */
bool rights_show_counter(const void *rights, const struct counter_owner *owner);
