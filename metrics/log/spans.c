#include "metrics/log/spans.h"

#include <search.h>
#include <stdlib.h>

static int by_key(const void *a, const void *b)
{
    const struct log_span *one = a, *other = b;
    return ORDER(one->key, other->key);
}

void log_spans_clear(struct log_spans *spans)
{
    tdestroy(spans->root, free);
    *spans = (struct log_spans){0};
}

static struct log_span *find(const struct log_spans *spans, uint64_t key)
{
    struct log_span **found = tfind(&(struct log_span){.key = key}, &spans->root, by_key);
    return found ? *found : NULL;
}

const struct log_span *log_spans_find(const struct log_spans *spans, uint64_t key)
{
    return find(spans, key);
}

bool log_spans_add(struct log_spans *spans, struct log_span span)
{
    log_spans_remove(spans, span.key);
    if (spans->count == LOG_SPANS_MAX)
        return false;
    struct log_span *copy = must_calloc(1, sizeof *copy);
    *copy = span;
    if (!tsearch(copy, &spans->root, by_key)) {
        free(copy);
        return false;
    }
    spans->count++;
    return true;
}

uint64_t log_spans_remove(struct log_spans *spans, uint64_t key)
{
    struct log_span *span = find(spans, key);
    if (!span)
        return 0;
    uint64_t id = span->id;
    tdelete(span, &spans->root, by_key);
    free(span);
    spans->count--;
    return id;
}

void log_spans_end_fields(struct buffer *fields, struct text of_line)
{
    const struct text renamed = TEXT("end_message");
    for (struct field field; fields_next(&of_line, &field);) {
        if (text_equal(field.key, renamed))
            continue;
        if (text_equal(field.key, TEXT("message")))
            field.key = renamed;
        fields_add(fields, &field);
    }
}
