/* How one host fared over time: its connection, its clock and what it lost. Times are corrected. */
#pragma once

#include "client/feed/feed.h"
#include "client/trace/losses.h"
#include "metrics/util/array.h"
#include "metrics/util/time_range.h"

struct host_state_change {
    int64_t time;
    enum host_state state;
};

struct clock_change {
    int64_t time;
    struct clock_tag tag;
};

/* All zeros knows nothing. */
struct health {
    ARRAY_OF(struct host_state_change) states;
    ARRAY_OF(struct clock_change) clocks;
    struct loss_total lost;
};

void health_clear(struct health *health);

/* Each ignores a time before the last one. The oldest changes go when there are very many. */
void health_note_state(struct health *health, int64_t time, enum host_state state);
void health_note_clock(struct health *health, int64_t time, const struct clock_tag *tag);

/* The first trouble in `range`: HOST_LOST, HOST_SLOW, or else HOST_CONNECTED. */
enum host_state health_trouble(const struct health *health, struct time_range range);
/* The clock at `time`, or the nearest that is known; all zeros if none is. */
struct clock_change health_clock(const struct health *health, int64_t time);
/* The worst quality in `range`, taking CLOCK_UNCERTAIN as worse than all. */
enum clock_quality health_worst_clock(const struct health *health, struct time_range range);
/* Corrected time less the host's wall clock. */
int64_t health_offset(const struct health *health, int64_t time);
/* False for a clock that has been unsynchronised all along, which needs no marking in time. */
bool health_clock_varies(const struct health *health);
