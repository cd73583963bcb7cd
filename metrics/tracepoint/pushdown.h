/* Says as much of a filter as can be said in ftrace's own filter language, for one tracepoint. */
#pragma once

#include "metrics/filter/filter.h"
#include "metrics/tracepoint/tracepoint.h"

enum pushdown {
    PUSHDOWN_NONE_PASS,
    PUSHDOWN_ALL_PASS,
    PUSHDOWN_EXACT,  /* the kernel passes just what the filter does */
    PUSHDOWN_PARTLY, /* it passes that and perhaps more, so the filter has to be tested too */
};

/* What all of a source's points have in common. */
struct pushdown_constants {
    struct text host;
    uint32_t uid;
};

/* Replaces `expression` with the kernel's filter, which is empty if it would pass everything. */
enum pushdown tracepoint_push_down(const struct tracepoint *tracepoint, const struct filter *filter,
                                   const struct pushdown_constants *constants,
                                   struct buffer *expression);
