#include "client/dump/line.h"

#include "client/base/pcp.h"
#include "metrics/event/json.h"

#include <endian.h>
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

static void add_id(struct buffer *line, uint64_t id)
{
    id = htobe64(id);
    buffer_add_hex(line, &id, sizeof id);
}

/* A macro, so that the length of each key is known at compile time. */
#define ADD_NUMBER(line, key, value) (ADD(line, ",\"" key "\":"), buffer_add_int(line, value))
#define ADD_WORD(line, key, word) \
    (ADD(line, ",\"" key "\":\""), add_string(line, word), ADD(line, "\""))
#define ADD_TEXT(line, key, text) (ADD(line, ",\"" key "\":"), json_add_string(line, text))
#define ADD_ID(line, key, id) (ADD(line, ",\"" key "\":\""), add_id(line, id), ADD(line, "\""))

static void add_json_time(struct line_format *format, struct buffer *line, int64_t time)
{
    ADD(line, ",\"time\":\"");
    add_time(&format->cache, line, time);
    ADD(line, "\"");
    ADD_NUMBER(line, "time_ns", time);
}

static void add_json_clock(struct buffer *line, const struct clock_tag *tag)
{
    if (clock_tag_is_bounded(tag))
        ADD_NUMBER(line, "bound_ns", tag->bound);
    ADD_WORD(line, "clock", clock_quality_name(tag->quality));
}

static void add_json_origin(struct buffer *line, const struct event_head *head)
{
    if (head->type != EVENT_LOSS && head->id)
        ADD_ID(line, "id", head->id);
    if (head->parent)
        ADD_ID(line, "parent", head->parent);
    if (event_has_trace(head)) {
        ADD(line, ",\"trace\":\"");
        buffer_add_hex(line, head->trace, sizeof head->trace);
        ADD(line, "\"");
    }
    if (head->pid)
        ADD_NUMBER(line, "pid", head->pid);
    if (head->tid)
        ADD_NUMBER(line, "tid", head->tid);
    if (head->uid != UID_UNKNOWN)
        ADD_NUMBER(line, "uid", head->uid);
}

static void add_json_event(struct line_format *format, struct buffer *line, struct text host,
                           const struct event *event)
{
    const struct event_head *head = &event->head;

    ADD(line, "{\"type\":\"");
    add_string(line, event_type_name(head->type));
    ADD(line, "\"");
    ADD_TEXT(line, "host", host);
    if (head->source != SOURCE_NONE)
        ADD_WORD(line, "source", event_source_name(head->source));
    if (event->name.length > 0 || head->type != EVENT_LOSS)
        ADD_TEXT(line, "name", event->name);
    if (head->type == EVENT_LOSS && head->count != COUNT_UNKNOWN)
        ADD_NUMBER(line, "count", head->count);
    if (head->type == EVENT_LOSS)
        ADD_WORD(line, "cause", loss_cause_name(head->cause));
    add_json_time(format, line, head->time);
    if (head->type == EVENT_SPAN || (head->type == EVENT_LOSS && head->duration > 0))
        ADD_NUMBER(line, "duration_ns", head->duration);
    add_json_clock(line, &head->clock);
    add_json_origin(line, head);
    if (head->has_status)
        ADD_NUMBER(line, "status", head->status);
    if (head->type == EVENT_SPAN)
        ADD_WORD(line, "state", span_state_name(head->state));
    if (event->fields.length > 0) {
        ADD(line, ",\"fields\":");
        json_add_fields(line, event->fields);
    }
    ADD(line, "}\n");
}

static void add_json_sample(struct line_format *format, struct buffer *line, struct text host,
                            const struct sample *sample)
{
    const struct series *series = sample->series;

    ADD(line, "{\"type\":\"sample\"");
    ADD_TEXT(line, "host", host);
    ADD_TEXT(line, "metric", text_of(series->metric));
    if (series->instance)
        ADD_TEXT(line, "instance", text_of(series->instance));
    add_json_time(format, line, sample->time);
    if (series->is_rate)
        ADD_NUMBER(line, "interval_ns", sample->interval);
    add_json_clock(line, &sample->clock);
    ADD(line, ",\"value\":");
    json_add_value(line, &sample->exact);
    if (*series->units_text)
        ADD_WORD(line, "units", series->units_text);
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
