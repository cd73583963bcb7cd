/* Makes events of a log's entries: points, and spans from a starting line to its ending one. */
#pragma once

#include "client/feed/format.h"
#include "metrics/log/parser.h"

/* Set `output` and `name`, and leave the rest zero. */
struct log_events {
    struct trace_output *output;
    struct text name;
    void *open; /* a tree of spans */
    size_t open_count;
    uint64_t spans_started;
    int64_t latest;
    struct buffer fields, end_fields, cut_fields;
};

/* Returns whether more is wanted. */
bool log_events_put(struct log_events *events, const struct log_entry *entry, int64_t time);
/* Delivers the spans that are open as unfinished, and frees everything. */
void log_events_finish(struct log_events *events);
