/*
 * OpenTelemetry's JSON, laid out as its file exporter has it: one export request a line. Spans are
 * traces, points and losses are log records, and samples are gauges. A host is a resource.
 */
#include "client/export/export.h"
#include "metrics/event/json.h"

#include <math.h>
#include <stdlib.h>

/* The Collector's file receiver cuts a line at 1 MiB, and one record can be large. */
#define BATCH_SIZE (256 * KIBIBYTE)

enum signal {
    SIGNAL_SPANS,
    SIGNAL_LOGS,
    SIGNAL_METRICS,
    SIGNAL_COUNT
};

static const struct {
    const char *resources, *scopes, *records;
} signal_keys[SIGNAL_COUNT] = {
    {"resourceSpans", "scopeSpans", "spans"},
    {"resourceLogs", "scopeLogs", "logRecords"},
    {"resourceMetrics", "scopeMetrics", "metrics"},
};

struct otlp_host {
    struct buffer batches[SIGNAL_COUNT];
    uint64_t trace[2]; /* for spans that have no trace of their own; zeros until one is met */
};

struct otlp {
    struct destination *destination;
    const struct feed *feed;
    struct otlp_host *hosts;
    uint64_t unnamed_spans;
    struct buffer described;
};

static void add_quoted_int(struct buffer *json, int64_t value)
{
    buffer_add_char(json, '"');
    buffer_add_int(json, value);
    buffer_add_char(json, '"');
}

static void add_any_value(struct buffer *json, const struct field *field)
{
    switch (field->type) {
    case FIELD_INT:
        buffer_add_text(json, TEXT("{\"intValue\":"));
        add_quoted_int(json, field->integer);
        break;
    case FIELD_UINT: /* OTLP has no such integer */
        buffer_add_text(json, TEXT("{\"stringValue\":\""));
        buffer_add_uint(json, field->unsigned_integer);
        buffer_add_char(json, '"');
        break;
    case FIELD_DOUBLE:
    case FIELD_BOOL:
        buffer_add_text(json, field->type == FIELD_BOOL ? TEXT("{\"boolValue\":")
                                                        : TEXT("{\"doubleValue\":"));
        json_add_value(json, field);
        break;
    case FIELD_STRING:
    case FIELD_JSON:
        buffer_add_text(json, TEXT("{\"stringValue\":"));
        json_add_string(json, field->string);
        break;
    }
    buffer_add_char(json, '}');
}

/* Within an array. */
static void add_attribute(struct buffer *json, const char *prefix, const struct field *field)
{
    if (json->data[json->length - 1] != '[')
        buffer_add_char(json, ',');
    buffer_add_text(json, TEXT("{\"key\":"));
    if (*prefix) { /* only our own keys have one, and they need no escaping */
        buffer_add_char(json, '"');
        buffer_add_text(json, text_of(prefix));
        buffer_add_text(json, field->key);
        buffer_add_char(json, '"');
    } else {
        json_add_string(json, field->key);
    }
    buffer_add_text(json, TEXT(",\"value\":"));
    add_any_value(json, field);
    buffer_add_char(json, '}');
}

static void add_string_attribute(struct buffer *json, const char *key, struct text value)
{
    add_attribute(json, "", &(struct field){text_of(key), FIELD_STRING, .string = value});
}

static void write_batch(struct otlp *otlp, size_t host, enum signal signal)
{
    struct buffer *json = &otlp->destination->pending, *batch = &otlp->hosts[host].batches[signal];
    struct text name = text_of(feed_host(otlp->feed, host)->name);

    if (batch->length == 0)
        return;
    buffer_format(json, "{\"%s\":[{\"resource\":{\"attributes\":[", signal_keys[signal].resources);
    add_string_attribute(json, "service.name", name);
    add_string_attribute(json, "host.name", name);
    buffer_format(json, "]},\"%s\":[{\"scope\":{\"name\":\"pmweave\",\"version\":\"%s\"},\"%s\":[",
                  signal_keys[signal].scopes, WEAVE_VERSION, signal_keys[signal].records);
    buffer_add_text(json, buffer_text(batch));
    buffer_add_text(json, TEXT("]}]}]}\n"));
    batch->length = 0;
}

static struct buffer *open_record(struct otlp *otlp, size_t host, enum signal signal, int64_t time)
{
    struct buffer *batch = &otlp->hosts[host].batches[signal];

    if (time < 0)
        error_set(&otlp->destination->failure, "OTLP has no times before 1970; give -S");
    if (batch->length >= BATCH_SIZE)
        write_batch(otlp, host, signal);
    buffer_add_text(batch, batch->length ? TEXT(",{") : TEXT("{"));
    return batch;
}

static void add_ids(struct otlp *otlp, struct buffer *json, size_t host,
                    const struct event_head *head, uint64_t span)
{
    uint64_t *own = otlp->hosts[host].trace;

    if (own[0] == 0) {
        own[0] = text_hash(text_of(feed_host(otlp->feed, host)->name)) | 1;
        own[1] = text_hash((struct text){(const char *)&head->time, sizeof head->time}) + host;
    }
    buffer_add_text(json, TEXT("\"traceId\":\""));
    buffer_add_hex(json, event_has_trace(head) ? (const void *)head->trace : own, TRACE_ID_SIZE);
    buffer_add_text(json, TEXT("\",\"spanId\":\""));
    export_add_id(json, span);
    buffer_add_text(json, TEXT("\","));
}

static bool is_an_id(struct text key)
{
    return text_equal(key, TEXT("id")) || text_equal(key, TEXT("parent")) ||
           text_equal(key, TEXT("trace"));
}

static void add_attributes(struct otlp *otlp, struct buffer *json, const struct event *event)
{
    struct field field;

    otlp->described.length = 0;
    export_describe(&event->head, &otlp->described);
    if (event->head.type == EVENT_LOSS) {
        fields_add_int(&otlp->described, TEXT("duration_ns"), event->head.duration);
        if (event->name.length > 0)
            fields_add_string(&otlp->described, TEXT("name"), event->name);
    }
    buffer_add_text(json, TEXT(",\"attributes\":["));
    for (struct text rest = buffer_text(&otlp->described); fields_next(&rest, &field);)
        if (!is_an_id(field.key))
            add_attribute(json, "weave.", &field);
    for (struct text rest = event->fields; fields_next(&rest, &field);)
        add_attribute(json, "", &field);
    buffer_add_text(json, TEXT("]}"));
}

static void put_span(struct otlp *otlp, size_t host, const struct event *event)
{
    const struct event_head *head = &event->head;
    struct buffer *json = open_record(otlp, host, SIGNAL_SPANS, head->time);

    add_ids(otlp, json, host, head, head->id ? head->id : ++otlp->unnamed_spans);
    if (head->parent != 0) {
        buffer_add_text(json, TEXT("\"parentSpanId\":\""));
        export_add_id(json, head->parent);
        buffer_add_text(json, TEXT("\","));
    }
    buffer_add_text(json, TEXT("\"name\":"));
    json_add_string(json, event->name);
    buffer_add_text(json, TEXT(",\"kind\":1,\"startTimeUnixNano\":")); /* SPAN_KIND_INTERNAL */
    add_quoted_int(json, head->time);
    buffer_add_text(json, TEXT(",\"endTimeUnixNano\":"));
    add_quoted_int(json, wrapping_add(head->time, head->duration));
    if (head->has_status && head->status != 0)
        buffer_add_text(json, TEXT(",\"status\":{\"code\":2}")); /* STATUS_CODE_ERROR */
    add_attributes(otlp, json, event);
}

static void put_log_record(struct otlp *otlp, size_t host, const struct event *event)
{
    const struct event_head *head = &event->head;
    struct buffer *json = open_record(otlp, host, SIGNAL_LOGS, head->time);
    struct field field;

    if (head->parent != 0)
        add_ids(otlp, json, host, head, head->parent);
    buffer_add_text(json, TEXT("\"timeUnixNano\":"));
    add_quoted_int(json, head->time);
    buffer_add_text(json, TEXT(",\"eventName\":"));
    json_add_string(json, export_name(event));
    if (fields_find(event->fields, TEXT("level"), &field) && field.type == FIELD_STRING) {
        buffer_add_text(json, TEXT(",\"severityText\":"));
        json_add_string(json, field.string);
    }
    if (!fields_find(event->fields, TEXT("message"), &field))
        field = (struct field){.type = FIELD_STRING, .string = export_name(event)};
    buffer_add_text(json, TEXT(",\"body\":"));
    add_any_value(json, &field);
    add_attributes(otlp, json, event);
}

static void put_event(void *export, size_t host, const struct event *event)
{
    (event->head.type == EVENT_SPAN ? put_span : put_log_record)(export, host, event);
}

/* In UCUM, which OTLP uses, a byte is By and a count is {count}. */
static void add_unit(struct buffer *json, const char *units)
{
    buffer_add_char(json, '"');
    while (*units) {
        size_t length = strspn(units, "abcdefghijklmnopqrstuvwxyz");
        struct text word = {units, length ? length : 1};
        if (text_equal(word, TEXT("byte")))
            buffer_add_text(json, TEXT("By"));
        else if (text_equal(word, TEXT("count")))
            buffer_add_text(json, TEXT("{count}"));
        else if (*units != '^')
            buffer_add_text(json, word);
        units += word.length;
    }
    buffer_add_char(json, '"');
}

static void put_sample(void *export, size_t host, const struct sample *sample)
{
    const struct series *series = sample->series;

    if (!isfinite(sample->value))
        return;
    struct buffer *json = open_record(export, host, SIGNAL_METRICS, sample->time);
    buffer_add_text(json, TEXT("\"name\":"));
    json_add_string(json, text_of(series->metric));
    buffer_add_text(json, TEXT(",\"unit\":"));
    add_unit(json, series->units_text);
    buffer_add_text(json, TEXT(",\"gauge\":{\"dataPoints\":[{\"timeUnixNano\":"));
    add_quoted_int(json, sample->time);
    buffer_add_text(json, TEXT(",\"asDouble\":"));
    json_add_double(json, sample->value);
    buffer_add_text(json, TEXT(",\"attributes\":["));
    if (series->instance)
        add_string_attribute(json, "instance", text_of(series->instance));
    buffer_add_text(json, TEXT("]}]}}"));
}

static void *begin(struct destination *destination, const struct feed *feed)
{
    struct otlp *otlp = must_calloc(1, sizeof *otlp);

    otlp->destination = destination;
    otlp->feed = feed;
    otlp->hosts = must_calloc(feed_host_count(feed), sizeof *otlp->hosts);
    return otlp;
}

static void end(void *export)
{
    struct otlp *otlp = export;

    for (size_t host = 0; host < feed_host_count(otlp->feed); host++) {
        for (int signal = 0; signal < SIGNAL_COUNT; signal++) {
            write_batch(otlp, host, signal);
            buffer_free(&otlp->hosts[host].batches[signal]);
        }
    }
    buffer_free(&otlp->described);
    free(otlp->hosts);
    free(otlp);
}

const struct export_format otlp_format = {"otlp", false, begin, put_event, put_sample, end};
