/* The spans that lines of one log have started and not yet ended. It belongs to one thread. */
#pragma once

#include "metrics/event/fields.h"

enum {
    LOG_SPANS_MAX = 10000 /* past this, a line that would start a span is a point */
};

struct log_span {
    uint64_t key; /* as in struct log_entry */
    uint64_t id;
    int64_t since; /* the caller's */
};

/* All zeros is an empty set. */
struct log_spans {
    void *root;
    size_t count;
};

void log_spans_clear(struct log_spans *spans);

/* NULL if no span has that key. */
const struct log_span *log_spans_find(const struct log_spans *spans, uint64_t key);

/* Replaces any span with the same key. False at LOG_SPANS_MAX. */
bool log_spans_add(struct log_spans *spans, struct log_span span);

/* The id of the span that is removed, or 0. */
uint64_t log_spans_remove(struct log_spans *spans, uint64_t key);

/* Adds the fields that an ending line gives its span: its message becomes end_message. */
void log_spans_end_fields(struct buffer *fields, struct text of_line);
