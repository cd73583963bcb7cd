/*
 * Pairs the lines of one log that start and end spans, for the agent and for imports alike. It
 * decides, and a struct log_span_output makes the events. It belongs to one thread.
 */
#pragma once

#include "metrics/event/event.h"
#include "metrics/log/entry.h"
#include "metrics/util/table.h"

enum {
    LOG_SPANS_MAX = 10000 /* past this, a line that would start a span is a point */
};

struct log_span {
    uint64_t key; /* as in struct log_entry */
    uint64_t id;
    int64_t start;
    bool has_time; /* `start` is the line's own */
    union {        /* the output's */
        int64_t arrival;
        struct buffer fields;
    };
};

struct log_span_end {
    int64_t time;
    bool has_time;
    enum span_state state;
    bool has_status;
    int32_t status;
    struct text fields; /* to be merged into those of the start */
};

struct log_span_output {
    /* False if it cannot keep the span, and has reported that. */
    bool (*start)(void *context, struct log_span *span, const struct log_entry *line);
    /* False if it no longer has the span. */
    bool (*end)(void *context, struct log_span *span, const struct log_span_end *end);
};

struct log_spans {
    /* Set by the caller, who zeroes the rest. */
    const struct log_span_output *output;
    void *context;
    int64_t timeout;
    uint64_t serial; /* goes into ids, and counts up */

    struct table running;
    struct buffer end_fields;
};

/* `line` has a `time` even without `has_time`. Returns false if the line is a point. */
bool log_spans_pair(struct log_spans *spans, const struct log_entry *line);

/* Ends each running span as unfinished, at `time` or when it timed out. */
void log_spans_finish(struct log_spans *spans, int64_t time);

/* These tell the output nothing. Adding gives NULL at LOG_SPANS_MAX. */
struct log_span *log_spans_find(const struct log_spans *spans, uint64_t key);
struct log_span *log_spans_add(struct log_spans *spans, uint64_t key, uint64_t id);
void log_spans_remove(struct log_spans *spans, uint64_t key);
void log_spans_clear(struct log_spans *spans);
