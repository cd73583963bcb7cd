#include "client/dump/line.h"

#include "metrics/event/attribute.h"
#include "metrics/event/json.h"

#define ADD(line, literal) buffer_add_text(line, TEXT(literal))

static inline void add_string(struct buffer *line, const char *string)
{
    buffer_add_text(line, text_of(string));
}

static void add_json_time(struct line_format *format, struct buffer *line, int64_t time)
{
    buffer_add_char(json_key(line, "time"), '"');
    buffer_add_time(line, &format->cache, time);
    buffer_add_char(line, '"');
}

static void add_json_event(struct line_format *format, struct buffer *line, struct text host,
                           const struct event *event)
{
    struct field value;

    JSON_OPEN(line, NULL, '{');
    for (enum attribute_id id = 0; id < ATTRIBUTE_FIELD; id++) {
        if (id == ATTRIBUTE_TIME)
            add_json_time(format, line, event->head.time);
        if (attribute_read((struct attribute){.id = id}, event, host, &value, &format->scratch))
            json_add_member(line, &value);
    }
    if (event->fields.length > 0)
        json_add_fields(json_key(line, "fields"), event->fields);
    ADD(line, "}\n");
}

static void add_json_sample(struct line_format *format, struct buffer *line, struct text host,
                            const struct sample *sample)
{
    const struct series *series = sample->series;

    JSON_OPEN(line, NULL, '{');
    JSON_STRING(line, "type", "sample");
    JSON_TEXT(line, "host", host);
    JSON_STRING(line, "metric", series->metric);
    if (series->instance)
        JSON_STRING(line, "instance", series->instance);
    add_json_time(format, line, sample->time);
    JSON_INT(line, "time_ns", sample->time);
    if (series->is_rate)
        JSON_INT(line, "interval_ns", sample->interval);
    if (clock_tag_is_bounded(&sample->clock))
        JSON_INT(line, "bound_ns", sample->clock.bound);
    JSON_STRING(line, "clock", clock_quality_name(sample->clock.quality));
    json_add_value(json_key(line, "value"), &sample->exact);
    if (*series->units_text)
        JSON_STRING(line, "units", series->units_text);
    ADD(line, "}\n");
}

static bool is_bare_word(struct text text)
{
    static const bool is_bare[256] = {
        ['!'] = true, ['#' ... '<'] = true, ['>' ... '['] = true, [']' ... '~'] = true};

    for (size_t i = 0; i < text.length; i++)
        if (!is_bare[(uint8_t)text.data[i]])
            return false;
    return text.length > 0;
}

static void add_word(struct buffer *line, struct text text)
{
    if (is_bare_word(text))
        buffer_add_text(line, text);
    else
        json_add_string(line, text);
}

static void add_text_start(struct line_format *format, struct buffer *line, struct text host,
                           int64_t time, const struct clock_tag *tag)
{
    buffer_add_time(line, &format->cache, time);
    if (clock_tag_is_bounded(tag)) {
        ADD(line, " +-");
        buffer_add_duration(line, tag->bound);
    } else if (format->marks_unbounded || tag->quality == CLOCK_UNCERTAIN) {
        ADD(line, " unbounded");
    }
    ADD(line, " ");
    add_word(line, host);
}

static void add_text_value(struct buffer *line, const struct field *field)
{
    if (field->type == FIELD_STRING)
        add_word(line, field->string);
    else
        buffer_add_value(line, field);
}

static void add_text_loss(struct buffer *line, const struct event_head *head)
{
    ADD(line, " LOST ");
    if (head->count == COUNT_UNKNOWN)
        ADD(line, "an unknown number of");
    else
        buffer_add_int(line, head->count);
    add_string(line, head->count == 1 ? " event" : " events");
    if (head->duration > 0) {
        ADD(line, " in ");
        buffer_add_duration(line, head->duration);
    }
    ADD(line, ": ");
    add_string(line, loss_cause_name(head->cause));
}

static void add_text_event(struct line_format *format, struct buffer *line, struct text host,
                           const struct event *event)
{
    const struct event_head *head = &event->head;
    struct text rest = event->fields;
    struct field field;

    add_text_start(format, line, host, head->time, &head->clock);
    if (head->source != SOURCE_NONE) {
        ADD(line, " ");
        add_string(line, event_source_name(head->source));
    }
    if (event->name.length > 0 || head->type != EVENT_LOSS) {
        ADD(line, " ");
        add_word(line, event->name);
    }
    if (head->type == EVENT_LOSS)
        add_text_loss(line, head);
    if (head->type == EVENT_SPAN) {
        ADD(line, " ");
        buffer_add_duration(line, head->duration);
    }
    if (head->type == EVENT_SPAN && head->state != SPAN_DONE) {
        ADD(line, " ");
        add_string(line, span_state_name(head->state));
    }
    if (head->has_status) {
        ADD(line, " status=");
        buffer_add_int(line, head->status);
    }
    if (head->pid) {
        ADD(line, " pid=");
        buffer_add_int(line, head->pid);
    }
    if (head->tid && head->tid != head->pid) {
        ADD(line, " tid=");
        buffer_add_int(line, head->tid);
    }
    while (fields_next(&rest, &field)) {
        ADD(line, " ");
        add_word(line, field.key);
        ADD(line, "=");
        add_text_value(line, &field);
    }
    ADD(line, "\n");
}

static void add_text_sample(struct line_format *format, struct buffer *line, struct text host,
                            const struct sample *sample)
{
    const struct series *series = sample->series;

    add_text_start(format, line, host, sample->time, &sample->clock);
    ADD(line, " sample ");
    add_word(line, text_of(series->metric));
    if (series->instance) {
        ADD(line, "[");
        add_word(line, text_of(series->instance));
        ADD(line, "]");
    }
    ADD(line, " ");
    if (sample->exact.type == FIELD_DOUBLE)
        buffer_format(line, "%.7g", sample->value);
    else
        add_text_value(line, &sample->exact);
    if (*series->units_text) {
        ADD(line, " ");
        add_string(line, series->units_text);
    }
    ADD(line, "\n");
}

void line_add_event(struct line_format *format, struct buffer *line, struct text host,
                    const struct event *event)
{
    (format->json ? add_json_event : add_text_event)(format, line, host, event);
}

void line_add_sample(struct line_format *format, struct buffer *line, struct text host,
                     const struct sample *sample)
{
    (format->json ? add_json_sample : add_text_sample)(format, line, host, sample);
}
