/*
 * OpenTelemetry's JSON, laid out as its file exporter has it: one export request a line. Spans are
 * traces, points and losses are log records, and samples are gauges. A resource is a job on
 * a host.
 */
#include "client/export/export.h"
#include "metrics/event/json.h"
#include "metrics/util/table.h"

#include <math.h>
#include <stdlib.h>

/* The Collector's file receiver cuts a line at 1 MiB, and one record can be large. */
#define BATCH_SIZE (256 * KIBIBYTE)

enum {
    SPAN_KIND_INTERNAL = 1,
    STATUS_CODE_OK = 1,
    STATUS_CODE_ERROR = 2,
};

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

struct otlp_batch {
    size_t host;
    enum signal signal;
    struct buffer records;
};

struct otlp_host {
    uint64_t trace[2]; /* for spans that have no trace of their own; zeros until one is met */
};

struct otlp {
    struct destination *destination;
    const struct feed *feed;
    struct otlp_host *hosts;
    uint64_t unnamed_spans;
    struct table batches; /* of struct otlp_batch, by host, signal and the service's name */
    size_t batched;       /* bytes in all of them */
    struct table jobs;    /* their names, by trace */
    struct buffer key, scratch;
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

static void add_any_value(struct buffer *json, const struct field *spelled)
{
    struct field plain = *spelled, *field = &plain;
    static const char *const kinds[] = {
        [FIELD_INT] = "{\"intValue\":",
        [FIELD_UINT] = "{\"stringValue\":", /* OTLP has no such integer */
        [FIELD_DOUBLE] = "{\"doubleValue\":",
        [FIELD_BOOL] = "{\"boolValue\":",
        [FIELD_STRING] = "{\"stringValue\":",
        [FIELD_JSON] = "{\"stringValue\":",
    };

    field_drop_spelling(field);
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

/* Jaeger refuses a file unless every line has resourceSpans. Other readers skip what is not theirs.
 */
static void write_batch(struct otlp *otlp, struct text service, const struct otlp_batch *batch)
{
    struct buffer *json = &otlp->destination->pending;

    buffer_format(json, "{%s\"%s\":[{\"resource\":{\"attributes\":[",
                  batch->signal == SIGNAL_SPANS ? "" : "\"resourceSpans\":[],",
                  signal_keys[batch->signal].resources);
    add_string_attribute(json, "service.name", service);
    add_string_attribute(json, "host.name", text_of(feed_host(otlp->feed, batch->host)->name));
    buffer_format(json, "]},\"%s\":[{\"scope\":{\"name\":\"pmweave\",\"version\":\"%s\"},\"%s\":[",
                  signal_keys[batch->signal].scopes, WEAVE_VERSION,
                  signal_keys[batch->signal].records);
    buffer_add_text(json, buffer_text(&batch->records));
    buffer_add_text(json, TEXT("]}]}]}\n"));
}

static void write_batches(struct otlp *otlp)
{
    for (uint32_t i = 0; i < table_limit(&otlp->batches); i++) {
        struct otlp_batch *batch = table_value(&otlp->batches, i);
        write_batch(otlp, text_after(table_key(&otlp->batches, i), 2 * sizeof(size_t)), batch);
        buffer_free(&batch->records);
    }
    table_clear(&otlp->batches);
    otlp->batched = 0;
}

/* Without a `service`, it is the host's name. */
static struct buffer *open_record(struct otlp *otlp, size_t host, struct text service,
                                  enum signal signal, int64_t time)
{
    const size_t place[] = {host, signal};

    if (time < 0)
        error_set(&otlp->destination->failure, "OTLP has no times before 1970; give -S");
    otlp->key.length = 0;
    buffer_add(&otlp->key, place, sizeof place);
    buffer_add_text(&otlp->key,
                    service.length ? service : text_of(feed_host(otlp->feed, host)->name));
    struct otlp_batch *batch =
        table_value(&otlp->batches, table_add(&otlp->batches, buffer_text(&otlp->key), NULL));
    batch->host = host;
    batch->signal = signal;
    otlp->batched -= batch->records.length;
    JSON_OPEN(&batch->records, NULL, '{');
    return &batch->records;
}

static void close_record(struct otlp *otlp, struct buffer *records)
{
    JSON_CLOSE(records, '}');
    otlp->batched += records->length;
    if (otlp->batched >= BATCH_SIZE)
        write_batches(otlp);
}

/* A trace's first span is its job. Where a filter has dropped that, a command names its script. */
static void note_job(void *export, const struct event *span)
{
    struct otlp *otlp = export;
    const struct source_traits *traits = source_traits(span->head.source);
    struct text name = span->name;
    struct field file, line;
    bool is_new;

    if (!event_has_trace(&span->head) || !(traits->is_script || traits->is_process))
        return;
    char **job =
        table_value(&otlp->jobs, table_add(&otlp->jobs, KEY_OF(span->head.trace), &is_new));
    if (!is_new)
        return;
    if (span->head.parent && fields_find(span->fields, TEXT("line"), &line) &&
        fields_find(span->fields, TEXT("file"), &file) && file.type == FIELD_STRING) {
        const char *slash = memrchr(file.string.data, '/', file.string.length);
        name = text_after(file.string, slash ? slash + 1 - file.string.data : 0);
    }
    *job = text_dup(name);
}

/* An event that was read from OTLP keeps its own. */
static struct text service_of(const struct otlp *otlp, const struct event *event)
{
    struct field own;

    if (fields_find(event->fields, TEXT("service.name"), &own) && own.type == FIELD_STRING)
        return own.string;
    uint32_t job = table_find(&otlp->jobs, KEY_OF(event->head.trace));
    return job == TABLE_NONE ? TEXT("") : text_of(*(char **)table_value(&otlp->jobs, job));
}

static void add_trace_id(struct otlp *otlp, struct buffer *json, size_t host,
                         const struct event_head *head)
{
    uint64_t *own = otlp->hosts[host].trace;

    if (own[0] == 0) {
        own[0] = text_hash(text_of(feed_host(otlp->feed, host)->name)) | 1;
        own[1] = text_hash((struct text){(const char *)&head->time, sizeof head->time}) + host;
    }
    buffer_add_char(json_key(json, "traceId"), '"');
    buffer_add_hex(json, event_has_trace(head) ? (const void *)head->trace : own, TRACE_ID_SIZE);
    buffer_add_char(json, '"');
}

/* The number of the SpanKind that a field names, or 0. */
static int kind_in(const struct field *field)
{
    static const char *const kinds[] = {"server", "client", "producer", "consumer"};

    for (size_t i = 0; field->type == FIELD_STRING && i < COUNT_OF(kinds); i++)
        if (text_equal(field->string, text_of(kinds[i])))
            return (int)i + 2;
    return 0;
}

/* A span that was read from OTLP has some of its members as fields. Returns the member that this
 * field goes back to, or NULL. */
static const char *member_for(const struct event *event, const struct field *field)
{
    bool is_count = field->type == FIELD_INT && field->integer > 0 && field->integer <= UINT32_MAX;
    bool is_text = field->type == FIELD_STRING && field->string.length > 0;

    if (event->head.type != EVENT_SPAN || !text_starts_with(field->key, TEXT("otel.")))
        return NULL;
    struct text key = text_after(field->key, strlen("otel."));
    if (text_equal(key, TEXT("kind")) && kind_in(field))
        return "kind";
    if (text_equal(key, TEXT("status_description")) && is_text)
        return "message";
    if (text_equal(key, TEXT("trace_state")) && is_text)
        return "traceState";
    if (text_equal(key, TEXT("flags")) && is_count)
        return "flags";
    if (text_equal(key, TEXT("dropped_attributes")) && is_count)
        return "droppedAttributesCount";
    return text_equal(key, TEXT("links")) && field->type == FIELD_JSON &&
                   text_starts_with(field->string, TEXT("[{\"traceId\":"))
               ? "links"
               : NULL;
}

/* A status of 0 is OK only where an SDK said so. */
static void add_span_details(struct buffer *json, const struct event *event)
{
    const struct event_head *head = &event->head;
    struct text message = {0};
    struct field field;
    bool has_service = false;
    int kind = SPAN_KIND_INTERNAL;

    for (struct text rest = event->fields; fields_next(&rest, &field);) {
        const char *member = member_for(event, &field);
        has_service |= text_equal(field.key, TEXT("service.name"));
        if (member && !strcmp(member, "kind"))
            kind = kind_in(&field);
        else if (member && !strcmp(member, "message"))
            message = field.string;
        else if (member)
            json_add_value(json_key(json, member), &field);
    }
    JSON_INT(json, "kind", kind);
    int code = !head->has_status ? 0
               : head->status    ? STATUS_CODE_ERROR
               : has_service     ? STATUS_CODE_OK
                                 : 0;
    if (code == 0 && message.length == 0)
        return;
    JSON_OPEN(json, "status", '{');
    JSON_INT(json, "code", code);
    if (message.length > 0)
        JSON_TEXT(json, "message", message);
    JSON_CLOSE(json, '}');
}

/* What a reader needs to undo the changes that OTLP asks for. */
static void add_originals(struct otlp *otlp, struct buffer *json, const struct event *event)
{
    const struct field yes = {.type = FIELD_BOOL, .boolean = true};
    const struct event_head *head = &event->head;
    struct buffer *typed = &otlp->scratch;
    struct field field;

    if (!event_has_trace(head) && (head->type == EVENT_SPAN || head->parent))
        add_attribute(json, TEXT("no_trace"), true, &yes);
    if (head->type == EVENT_SPAN && head->id == 0)
        add_attribute(json, TEXT("no_id"), true, &yes);
    typed->length = 0;
    JSON_OPEN(typed, NULL, '{');
    for (struct text rest = event->fields; fields_next(&rest, &field);)
        if ((field.type == FIELD_JSON || field.type == FIELD_UINT) && !member_for(event, &field))
            json_add_member(typed, &field);
    JSON_CLOSE(typed, '}');
    if (typed->length > strlen("{}"))
        add_string_attribute(json, "weave.json", buffer_text(typed));
}

static void add_attributes(struct otlp *otlp, struct buffer *json, const struct event *event)
{
    struct export_attributes ours = {event, .scratch = &otlp->scratch, .skips_ids = true};
    struct field field = {.type = FIELD_INT, .integer = event->head.duration};

    JSON_OPEN(json, "attributes", '[');
    if (event->head.type == EVENT_LOSS)
        add_attribute(json, TEXT("duration_ns"), true, &field);
    while (export_next_attribute(&ours, &field))
        add_attribute(json, field.key, true, &field);
    add_originals(otlp, json, event);
    for (struct text rest = event->fields; fields_next(&rest, &field);)
        if (!member_for(event, &field))
            add_attribute(json, field.key, false, &field);
    JSON_CLOSE(json, ']');
}

static void put_span(struct otlp *otlp, size_t host, const struct event *event)
{
    const struct event_head *head = &event->head;

    note_job(otlp, event);
    struct buffer *json =
        open_record(otlp, host, service_of(otlp, event), SIGNAL_SPANS, head->time);
    add_trace_id(otlp, json, host, head);
    add_span_id(json_key(json, "spanId"), head->id ? head->id : ++otlp->unnamed_spans);
    if (head->parent != 0)
        add_span_id(json_key(json, "parentSpanId"), head->parent);
    JSON_TEXT(json, "name", event->name);
    add_integer(json_key(json, "startTimeUnixNano"), head->time);
    add_integer(json_key(json, "endTimeUnixNano"), wrapping_add(head->time, head->duration));
    add_span_details(json, event);
    add_attributes(otlp, json, event);
    close_record(otlp, json);
}

static void put_log_record(struct otlp *otlp, size_t host, const struct event *event)
{
    const struct event_head *head = &event->head;
    struct buffer *json = open_record(otlp, host, service_of(otlp, event), SIGNAL_LOGS, head->time);
    struct field field;

    if (head->parent != 0 || event_has_trace(head))
        add_trace_id(otlp, json, host, head);
    if (head->parent != 0)
        add_span_id(json_key(json, "spanId"), head->parent);
    add_integer(json_key(json, "timeUnixNano"), head->time);
    JSON_TEXT(json, "eventName", export_name(event));
    if (fields_find(event->fields, TEXT("level"), &field) && field.type == FIELD_STRING)
        JSON_TEXT(json, "severityText", field.string);
    if (!fields_find(event->fields, TEXT("message"), &field))
        field = (struct field){.type = FIELD_STRING, .string = export_name(event)};
    add_any_value(json_key(json, "body"), &field);
    add_attributes(otlp, json, event);
    close_record(otlp, json);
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
    struct buffer *json = open_record(export, host, TEXT(""), SIGNAL_METRICS, sample->time);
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
    buffer_add_text(json, TEXT("]}]}"));
    close_record(export, json);
}

static void *begin(struct destination *destination, const struct feed *feed)
{
    struct otlp *otlp = must_calloc(1, sizeof *otlp);

    otlp->destination = destination;
    otlp->feed = feed;
    otlp->hosts = must_calloc(feed_host_count(feed), sizeof *otlp->hosts);
    otlp->batches.value_size = sizeof(struct otlp_batch);
    otlp->jobs.value_size = sizeof(char *);
    return otlp;
}

static void end(void *export)
{
    struct otlp *otlp = export;

    write_batches(otlp);
    for (uint32_t i = 0; i < table_limit(&otlp->jobs); i++)
        free(*(char **)table_value(&otlp->jobs, i));
    table_clear(&otlp->jobs);
    buffer_free(&otlp->key);
    buffer_free(&otlp->scratch);
    free(otlp->hosts);
    free(otlp);
}

const struct export_format otlp_format = {
    .name = "otlp",
    .begin = begin,
    .put_event = put_event,
    .put_sample = put_sample,
    .end = end,
    .announce_span = note_job,
};
