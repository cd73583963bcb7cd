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
    struct buffer scratch;
};

/* Protobuf's JSON has 64-bit integers as strings. */
static void add_integer(struct buffer *json, int64_t value)
{
    buffer_add_char(json, '"');
    buffer_add_int(json, value);
    buffer_add_char(json, '"');
}

static void add_span_id(struct buffer *json, uint64_t id)
{
    buffer_add_char(json, '"');
    buffer_add_span_id(json, id);
    buffer_add_char(json, '"');
}

static void add_any_value(struct buffer *json, const struct field *field)
{
    static const char *const kinds[] = {
        [FIELD_INT] = "{\"intValue\":",
        [FIELD_UINT] = "{\"stringValue\":", /* OTLP has no such integer */
        [FIELD_DOUBLE] = "{\"doubleValue\":",
        [FIELD_BOOL] = "{\"boolValue\":",
        [FIELD_STRING] = "{\"stringValue\":",
        [FIELD_JSON] = "{\"stringValue\":",
    };

    buffer_add_text(json, text_of(kinds[field->type]));
    if (field->type == FIELD_INT)
        add_integer(json, field->integer);
    else if (field->type == FIELD_UINT)
        buffer_format(json, "\"%ju\"", (uintmax_t)field->unsigned_integer);
    else if (field->type == FIELD_STRING || field->type == FIELD_JSON)
        json_add_string(json, field->string);
    else
        json_add_value(json, field);
    JSON_CLOSE(json, '}');
}

/* One of `ours` has the prefix "weave.", and a key that needs no escapes. */
static void add_attribute(struct buffer *json, struct text key, bool is_ours,
                          const struct field *value)
{
    buffer_add_text(json_key(json, NULL), TEXT("{\"key\":"));
    if (is_ours) {
        buffer_add_text(json, TEXT("\"weave."));
        buffer_add_text(json, key);
        buffer_add_char(json, '"');
    } else {
        json_add_string(json, key);
    }
    buffer_add_text(json, TEXT(",\"value\":"));
    add_any_value(json, value);
    JSON_CLOSE(json, '}');
}

static void add_string_attribute(struct buffer *json, const char *key, struct text value)
{
    add_attribute(json, text_of(key), false,
                  &(struct field){.type = FIELD_STRING, .string = value});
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
    JSON_OPEN(batch, NULL, '{');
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
    buffer_add_char(json_key(json, "traceId"), '"');
    buffer_add_hex(json, event_has_trace(head) ? (const void *)head->trace : own, TRACE_ID_SIZE);
    buffer_add_char(json, '"');
    add_span_id(json_key(json, "spanId"), span);
}

/* Ends the record. */
static void add_attributes(struct otlp *otlp, struct buffer *json, const struct event *event)
{
    struct export_attributes ours = {event, .scratch = &otlp->scratch, .skips_ids = true};
    struct field field = {.type = FIELD_INT, .integer = event->head.duration};

    JSON_OPEN(json, "attributes", '[');
    if (event->head.type == EVENT_LOSS)
        add_attribute(json, TEXT("duration_ns"), true, &field);
    while (export_next_attribute(&ours, &field))
        add_attribute(json, field.key, true, &field);
    for (struct text rest = event->fields; fields_next(&rest, &field);)
        add_attribute(json, field.key, false, &field);
    buffer_add_text(json, TEXT("]}"));
}

static void put_span(struct otlp *otlp, size_t host, const struct event *event)
{
    const struct event_head *head = &event->head;
    struct buffer *json = open_record(otlp, host, SIGNAL_SPANS, head->time);

    add_ids(otlp, json, host, head, head->id ? head->id : ++otlp->unnamed_spans);
    if (head->parent != 0)
        add_span_id(json_key(json, "parentSpanId"), head->parent);
    JSON_TEXT(json, "name", event->name);
    JSON_INT(json, "kind", 1); /* SPAN_KIND_INTERNAL */
    add_integer(json_key(json, "startTimeUnixNano"), head->time);
    add_integer(json_key(json, "endTimeUnixNano"), wrapping_add(head->time, head->duration));
    if (head->has_status && head->status != 0)
        buffer_add_text(json_key(json, "status"), TEXT("{\"code\":2}")); /* STATUS_CODE_ERROR */
    add_attributes(otlp, json, event);
}

static void put_log_record(struct otlp *otlp, size_t host, const struct event *event)
{
    const struct event_head *head = &event->head;
    struct buffer *json = open_record(otlp, host, SIGNAL_LOGS, head->time);
    struct field field;

    if (head->parent != 0)
        add_ids(otlp, json, host, head, head->parent);
    add_integer(json_key(json, "timeUnixNano"), head->time);
    JSON_TEXT(json, "eventName", export_name(event));
    if (fields_find(event->fields, TEXT("level"), &field) && field.type == FIELD_STRING)
        JSON_TEXT(json, "severityText", field.string);
    if (!fields_find(event->fields, TEXT("message"), &field))
        field = (struct field){.type = FIELD_STRING, .string = export_name(event)};
    add_any_value(json_key(json, "body"), &field);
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
    JSON_STRING(json, "name", series->metric);
    add_unit(json_key(json, "unit"), series->units_text);
    JSON_OPEN(json, "gauge", '{');
    JSON_OPEN(json, "dataPoints", '[');
    JSON_OPEN(json, NULL, '{');
    add_integer(json_key(json, "timeUnixNano"), sample->time);
    JSON_DOUBLE(json, "asDouble", sample->value);
    JSON_OPEN(json, "attributes", '[');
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
    buffer_free(&otlp->scratch);
    free(otlp->hosts);
    free(otlp);
}

const struct export_format otlp_format = {"otlp", false, begin, put_event, put_sample, end};
