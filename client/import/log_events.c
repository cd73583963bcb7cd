#include "client/import/log_events.h"

static void emit(struct log_events *events, struct event_head head, struct text fields)
{
    head.uid = UID_UNKNOWN;
    head.source = SOURCE_LOG;
    events->wants_more &= trace_emit(events->output, &(struct event){head, events->name, fields});
}

static bool start_span(void *context, struct log_span *span, const struct log_entry *line)
{
    (void)context;
    span->fields = (struct buffer){0};
    buffer_add_text(&span->fields, line->fields);
    return true;
}

static bool end_span(void *context, struct log_span *span, const struct log_span_end *end)
{
    struct log_events *events = context;

    events->merged.length = events->cut.length = 0;
    fields_merge(&events->merged, buffer_text(&span->fields), end->fields);
    buffer_free(&span->fields);
    if (events->merged.length > EVENT_FIELDS_MAX)
        fields_cut(&events->cut, buffer_text(&events->merged), EVENT_FIELDS_MAX);
    emit(events,
         (struct event_head){.type = EVENT_SPAN,
                             .id = span->id,
                             .time = span->start,
                             .duration = max_i64(wrapping_sub(end->time, span->start), 0),
                             .state = end->state,
                             .has_status = end->has_status,
                             .status = end->has_status ? end->status : 0},
         buffer_text(events->cut.length > 0 ? &events->cut : &events->merged));
    return true;
}

void log_events_open(struct log_events *events, struct trace_output *output, struct text name,
                     int64_t span_timeout)
{
    static const struct log_span_output to_trace = {start_span, end_span};

    *events = (struct log_events){
        .output = output,
        .name = name,
        .wants_more = true,
        .spans = {.output = &to_trace, .context = events, .timeout = span_timeout},
    };
}

void log_events_put(struct log_events *events, const struct log_entry *entry)
{
    events->latest = max_i64(events->latest, entry->time);
    if (!log_spans_pair(&events->spans, entry))
        emit(events, (struct event_head){.time = entry->time}, entry->fields);
}

void log_events_close(struct log_events *events)
{
    log_spans_finish(&events->spans, events->latest);
    log_spans_clear(&events->spans);
    buffer_free(&events->merged);
    buffer_free(&events->cut);
}
