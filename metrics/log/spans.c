#include "metrics/log/spans.h"

struct log_span *log_spans_find(const struct log_spans *spans, uint64_t key)
{
    uint32_t number = table_find(&spans->running, KEY_OF(key));
    return number == TABLE_NONE ? NULL : table_value(&spans->running, number);
}

struct log_span *log_spans_add(struct log_spans *spans, uint64_t key, uint64_t id)
{
    if (spans->running.count == LOG_SPANS_MAX)
        return NULL;
    spans->running.value_size = sizeof(struct log_span);
    struct log_span *span =
        table_value(&spans->running, table_add(&spans->running, KEY_OF(key), NULL));
    span->key = key;
    span->id = id;
    return span;
}

void log_spans_remove(struct log_spans *spans, uint64_t key)
{
    table_remove(&spans->running, table_find(&spans->running, KEY_OF(key)));
}

void log_spans_clear(struct log_spans *spans)
{
    table_clear(&spans->running);
    buffer_free(&spans->end_fields);
}

static bool start_span(struct log_spans *spans, const struct log_entry *line)
{
    const uint64_t unique[] = {line->key, (uint64_t)line->time, spans->serial++};
    struct log_span *span = log_spans_add(spans, line->key, text_hash(KEY_OF(unique)) | 1);
    if (!span)
        return false;
    span->start = line->time;
    span->has_time = line->has_time;
    if (!spans->output->start(spans->context, span, line))
        log_spans_remove(spans, line->key);
    return true;
}

/* The ending line's fields, with its message as end_message. */
static struct text end_fields(struct log_spans *spans, struct text of_line)
{
    const struct text renamed = TEXT("end_message");
    spans->end_fields.length = 0;
    for (struct field field; fields_next(&of_line, &field);) {
        if (text_equal(field.key, renamed))
            continue;
        if (text_equal(field.key, TEXT("message")))
            field.key = renamed;
        fields_add(&spans->end_fields, &field);
    }
    return buffer_text(&spans->end_fields);
}

/* Returns whether `line` became the span's end. Any other line leaves it unfinished. */
static bool end_span(struct log_spans *spans, struct log_span *span, const struct log_entry *line)
{
    struct log_span_end end = {line->time, line->has_time, .state = SPAN_UNFINISHED};
    if (span->has_time && line->has_time && wrapping_sub(line->time, span->start) > spans->timeout)
        end.time = wrapping_add(span->start, spans->timeout);
    else if (line->role == ROLE_END)
        end = (struct log_span_end){line->time,   line->has_time,
                                    SPAN_DONE,    line->has_status,
                                    line->status, end_fields(spans, line->fields)};
    bool was_running = spans->output->end(spans->context, span, &end);
    log_spans_remove(spans, span->key);
    return was_running && end.state == SPAN_DONE;
}

bool log_spans_pair(struct log_spans *spans, const struct log_entry *line)
{
    struct log_span *span = line->role == ROLE_POINT ? NULL : log_spans_find(spans, line->key);
    if (span && end_span(spans, span, line))
        return true;
    return line->role == ROLE_START && start_span(spans, line);
}

void log_spans_finish(struct log_spans *spans, int64_t time)
{
    for (uint32_t number = 0; number < table_limit(&spans->running); number++) {
        struct log_span *span = table_value(&spans->running, number);
        if (span)
            end_span(spans, span, &(struct log_entry){.has_time = true, .time = time});
    }
}
