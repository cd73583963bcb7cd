#include "client/dump/line.h"

#include "client/base/pcp.h"
#include "metrics/event/attribute.h"
#include "metrics/event/json.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define ADD(line, literal) buffer_add_text(line, TEXT(literal))

static inline void add_string(struct buffer *line, const char *string)
{
    buffer_add_text(line, text_of(string));
}

static inline void add_digits(struct buffer *line, uint32_t value, int count)
{
    char *digits = buffer_reserve(line, count);

    line->length += count;
    while (count-- > 0) {
        digits[count] = (char)('0' + value % 10);
        value /= 10;
    }
}

static void cache_second(struct time_cache *cache, time_t second)
{
    struct tm parts = {0};

    localtime_r(&second, &parts);
    /* RFC 3339 has no seconds in an offset, so a zone with some is given as UTC. */
    if (parts.tm_gmtoff % 60 != 0)
        gmtime_r(&second, &parts);
    int minutes = (int)(labs(parts.tm_gmtoff) / 60);
    cache->is_valid = true;
    cache->second = second;
    cache->date_length = strftime(cache->date, sizeof cache->date, "%Y-%m-%dT%H:%M:%S.", &parts);
    cache->zone_length =
        minutes == 0 ? snprintf(cache->zone, sizeof cache->zone, "Z")
                     : snprintf(cache->zone, sizeof cache->zone, "%c%02d:%02d",
                                parts.tm_gmtoff < 0 ? '-' : '+', minutes / 60 % 100, minutes % 60);
}

static void add_time(struct time_cache *cache, struct buffer *line, int64_t time)
{
    struct timespec split = timespec_of(time);

    if (!cache->is_valid || cache->second != split.tv_sec)
        cache_second(cache, split.tv_sec);
    buffer_add(line, cache->date, cache->date_length);
    add_digits(line, split.tv_nsec, 9);
    buffer_add(line, cache->zone, cache->zone_length);
}

static void add_json_time(struct line_format *format, struct buffer *line, int64_t time)
{
    buffer_add_char(json_key(line, "time"), '"');
    add_time(&format->cache, line, time);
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

/* With three decimals, in a unit that a filter understands. */
static void add_duration(struct buffer *line, int64_t duration)
{
    int64_t unit = duration >= SECOND        ? SECOND
                   : duration >= MILLISECOND ? MILLISECOND
                   : duration >= MICROSECOND ? MICROSECOND
                                             : 1;

    buffer_add_int(line, duration / unit);
    if (unit > 1) {
        ADD(line, ".");
        add_digits(line, duration % unit / (unit / 1000), 3);
    }
    add_string(line, unit == SECOND ? "s" : unit == MILLISECOND ? "ms" : unit > 1 ? "us" : "ns");
}

static bool is_bare_word(struct text text)
{
    for (size_t i = 0; i < text.length; i++) {
        char c = text.data[i];
        if (c <= ' ' || c > '~' || c == '"' || c == '=' || c == '\\')
            return false;
    }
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
    add_time(&format->cache, line, time);
    if (clock_tag_is_bounded(tag)) {
        ADD(line, " +-");
        add_duration(line, tag->bound);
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
        json_add_value(line, field);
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
        add_duration(line, head->duration);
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
        add_duration(line, head->duration);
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
