/*
 * The time axis that live hosts share. It is the clock of the first host whose agent has a
 * reference, or else the local clock. Hosts with that reference need no correction; one of them,
 * the anchor, is probed so that the others can be put on its clock. Any thread may call these.
 */
#pragma once

#include "metrics/clock/line.h"

enum axis_role {
    ROLE_ON_AXIS,
    ROLE_ANCHOR,
    ROLE_PROBED,
};

struct shared_axis *axis_new(size_t host_count);
void axis_free(struct shared_axis *axis);

/* `reference` is the host's weave.clock.reference_id. Soon after axis_new(), this waits a moment
 * for the other hosts to report or to leave, and for the anchor's first line. */
enum axis_role axis_report(struct shared_axis *axis, size_t host, uint64_t reference);
void axis_leave(struct shared_axis *axis, size_t host);

/* The line is from the local clock to the axis. */
void axis_set_line(struct shared_axis *axis, const struct clock_line *line);
/* False if the axis is the local clock. */
bool axis_line(struct shared_axis *axis, struct clock_line *line);
