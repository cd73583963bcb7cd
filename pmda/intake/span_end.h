/* The end of a span, as a source reports it. */
#pragma once

#include "metrics/event/event.h"

/* The clock that a source's times are on. */
enum stamp {
    STAMP_RAW,  /* CLOCK_MONOTONIC_RAW of this boot, in the agent's time namespace */
    STAMP_WALL, /* the host's wall clock: a log line's own time, or a ring from an earlier boot */
};

struct span_end {
    int64_t time;
    enum stamp stamp;
    enum span_state state; /* SPAN_DONE or SPAN_UNFINISHED */
    bool has_status;
    int32_t status;
    struct text fields; /* added to those of the start, replacing any with the same key */
    uint64_t parent;    /* unless 0, it replaces that of the start */
};
