/* The metrics that a host has. For its thread, with its context current. */
#pragma once

#include "client/feed/hub/output.h"

/* Adds each name at or under `branch`, with its NUL. These two return PCP's error codes. */
int name_space_collect(const char *branch, struct buffer *names);
int name_space_describe(const char *name, pmDesc *desc);

#define FOR_EACH_NAME(name, names) \
    for (const char *(name) = (names).data; (name) && (name) < (names).data + (names).length; \
         (name) += strlen(name) + 1)

/* A number that is neither the machinery of logging nor a time that places everything else. */
bool is_measurement(const char *name, const pmDesc *desc);

/* Answers HUB_LIST_METRICS: with the current context's metrics, or with none. */
void name_space_list(struct host_output *output, bool has_context);
