/* A tracefs instance of the agent's own. It belongs to one thread. */
#pragma once

#include "metrics/util/text.h"

#include <tracefs.h>

struct instance {
    struct tracefs_instance *handle; /* NULL if there is none */
    int hold; /* keeps other agents from sweeping it; the kernel stops tracing when it is closed */
};

/* It traces nothing until an event is enabled and it is switched on. `size` is for each CPU. */
bool instance_create(struct instance *instance, const char *name, size_t size, struct error *error);
/* Its other files must have been closed. */
void instance_destroy(struct instance *instance);

/* From the first call on, only these threads and what they start are traced. */
bool instance_follow(struct instance *instance, struct text tids, struct error *error);

/* `event` is SYSTEM/EVENT. These leave errno set on failure. */
bool instance_enable(struct instance *instance, const char *event, bool on);
/* An empty filter passes everything. */
bool instance_filter(struct instance *instance, const char *event, const char *filter);

bool instance_is_enabled(const struct instance *instance, const char *event);
/* Without ftrace/print. It is 0 where there is no instance. */
size_t instance_count_enabled(const struct instance *instance);
