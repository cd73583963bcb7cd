/* What a span's process did in the span's self time, by its own evidence: CPU time and waits. */
#pragma once

#include "client/analysis/usage.h"
#include "client/trace/tree.h"
#include "client/trace/wait.h"

/* Sums of stretches, in seconds. All zeros is nothing. */
struct activity {
    double length;
    double watched; /* of spans whose process was watched, so that a long wait would be known */
    double waits[WAIT_KIND_COUNT];
};

/* Adds the waits of the span's thread within `range`, which is on the times of the records. */
void activity_add_waits(struct activity *activity, const struct tree *tree, uint32_t span,
                        struct time_range range);

/* The CPUs that the span's own process kept busy during its self time; below 0 if not known. */
double activity_own_cpu(const struct tree *tree, uint32_t span);

/* "cpu", or the name of a kind of wait. Without evidence of its own it is usage_verdict(). */
const char *activity_verdict(const struct activity *activity, const struct usage *usage);
