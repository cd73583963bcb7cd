#include "client/import/log_events.h"

#include "metrics/log/spans.h"

#include <search.h>
#include <stdlib.h>

struct open_span {
    uint64_t key, id;
    int64_t start;
    size_t length;
    char fields[];
};

static int compare_keys(const void *a, const void *b)
{
    return ORDER(*(const uint64_t *)a, *(const uint64_t *)b);
}

static struct event event_at(const struct log_events *events, int64_t time, struct text fields)
{
    return (struct event){
        {.time = time, .uid = UID_UNKNOWN, .source = SOURCE_LOG}, events->name, fields};
}

/* `ending` is NULL for a span that never had its end. */
static bool end_span(struct log_events *events, struct open_span *open,
                     const struct log_entry *ending, int64_t time)
{
    events->fields.length = events->end_fields.length = events->cut_fields.length = 0;
    if (ending)
        log_spans_end_fields(&events->end_fields, ending->fields);
    fields_merge(&events->fields, (struct text){open->fields, open->length},
                 buffer_text(&events->end_fields));
    struct event span = event_at(events, open->start, buffer_text(&events->fields));
    if (span.fields.length > EVENT_FIELDS_MAX) {
        fields_cut(&events->cut_fields, span.fields, EVENT_FIELDS_MAX);
        span.fields = buffer_text(&events->cut_fields);
    }
    span.head.type = EVENT_SPAN;
    span.head.id = open->id;
    span.head.duration = max_i64(wrapping_sub(time, open->start), 0);
    span.head.state = ending ? SPAN_DONE : SPAN_UNFINISHED;
    span.head.has_status = ending && ending->has_status;
    span.head.status = span.head.has_status ? ending->status : 0;
    tdelete(open, &events->open, compare_keys);
    events->open_count--;
    free(open);
    return trace_emit(events->output, &span);
}

static bool start_span(struct log_events *events, const struct log_entry *entry, int64_t time)
{
    if (events->open_count == LOG_SPANS_MAX)
        return false;
    struct open_span *open = must_calloc(1, sizeof *open + entry->fields.length);
    const uint64_t unique[] = {entry->key, (uint64_t)time, events->spans_started++};

    *open = (struct open_span){entry->key,
                               text_hash((struct text){(const char *)unique, sizeof unique}) | 1,
                               time, entry->fields.length};
    if (open->length > 0)
        memcpy(open->fields, entry->fields.data, open->length);
    if (!tsearch(open, &events->open, compare_keys)) {
        free(open);
        return false;
    }
    events->open_count++;
    return true;
}

bool log_events_put(struct log_events *events, const struct log_entry *entry, int64_t time)
{
    struct open_span **open =
        entry->role == ROLE_POINT ? NULL : tfind(&entry->key, &events->open, compare_keys);

    events->latest = max_i64(events->latest, time);
    if (open && entry->role == ROLE_END)
        return end_span(events, *open, entry, time);
    if (open && !end_span(events, *open, NULL, time))
        return false;
    if (entry->role == ROLE_START && start_span(events, entry, time))
        return true;
    struct event point = event_at(events, time, entry->fields);
    return trace_emit(events->output, &point);
}

void log_events_finish(struct log_events *events)
{
    while (events->open)
        end_span(events, *(struct open_span **)events->open, NULL, events->latest);
    buffer_free(&events->fields);
    buffer_free(&events->end_fields);
    buffer_free(&events->cut_fields);
}
