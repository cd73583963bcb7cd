/* Works out what to trace from the requests and what the kernel has. It does no I/O. */
#pragma once

#include "metrics/pairing/select.h"
#include "pmda/source/kernel/settings.h"

/* The start of the name of every instance and group of uprobes that an agent makes. */
#define OWN_PREFIX "pcp_weave_"
#define MARKER_EVENT "ftrace:print"

enum use {
    USE_NONE, /* rules may need it all the same */
    USE_COUNT,
    USE_POINT
};

struct tracing_plan {
    struct pairing_need *needs; /* an entry for each event that there is */
    enum use *uses;             /* likewise */
    size_t count;
    uint64_t rules; /* that apply */
    char *names;
};

/* `names` has a SYSTEM:EVENT on each line. The plan starts with none in use. */
void plan_init(struct tracing_plan *plan, struct text names);
void plan_free(struct tracing_plan *plan);

/* False, with suggestions, if `pattern` names no event and no rule. */
bool plan_check(const struct tracing_plan *plan, const struct pairing_rules *rules,
                const char *pattern, struct error *error);

/* Applies every request that it can. `error` tells of the first that it cannot. */
bool plan_apply(struct tracing_plan *plan, const struct kernel_settings *settings,
                const struct trace_requests *requests, struct error *error);

static inline bool plan_traces(const struct tracing_plan *plan, size_t index)
{
    return plan->uses[index] != USE_NONE || plan->needs[index].rules;
}

/* What follows `prefix` at the start of `string`, or NULL. */
const char *after_prefix(const char *string, const char *prefix);
