/* Makes events of a log's entries, and keeps the fields of each span until it ends. */
#pragma once

#include "client/feed/file/format.h"
#include "metrics/log/spans.h"

struct log_events {
    struct trace_output *output;
    struct text name;
    bool wants_more; /* as the output last said */
    int64_t latest;
    struct log_spans spans;
    struct buffer merged, cut;
};

void log_events_open(struct log_events *events, struct trace_output *output, struct text name,
                     int64_t span_timeout);
/* `entry` has a `time` even without `has_time`. */
void log_events_put(struct log_events *events, const struct log_entry *entry);
/* Delivers the running spans as unfinished. */
void log_events_close(struct log_events *events);
