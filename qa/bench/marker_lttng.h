/* The tracepoints of marker_loop.c for LTTng-UST, which reads this header several times. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER bench
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "qa/bench/marker_lttng.h"

#if !defined(MARKER_LTTNG_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define MARKER_LTTNG_H

#include <lttng/tracepoint.h>

#define TWO_INTEGERS(name) \
    LTTNG_UST_TRACEPOINT_EVENT(bench, name, LTTNG_UST_TP_ARGS(int, a, int, b), \
                               LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(int, a, a) \
                                                       lttng_ust_field_integer(int, b, b)))
TWO_INTEGERS(integers)
TWO_INTEGERS(disabled)

#endif

#include <lttng/tracepoint-event.h>
