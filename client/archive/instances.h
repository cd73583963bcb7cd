/* What an archive's instances were called, and when. A number changes hands after a reboot, or when
 * a pid is used again. One thread at a time. */
#pragma once

#include "metrics/util/table.h"
#include "metrics/util/time_range.h"

/* All zeros has none. */
struct instance_names {
    struct table by_number;
};

/* For each instance, in order of time. */
void instance_names_add(struct instance_names *names, uint32_t indom, int number, int64_t time,
                        const char *name);
/* NULL if it never has a name. Either way the answer holds throughout `valid`. */
const char *instance_name_at(const struct instance_names *names, uint32_t indom, int number,
                             int64_t time, struct time_range *valid);
void instance_names_clear(struct instance_names *names);
