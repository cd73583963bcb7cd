/* OpenTelemetry's JSON: export requests, each on a line or alone in the file. */
#include "client/import/json/loaded.h"
#include "metrics/event/attribute.h"
#include "metrics/event/json.h"
#include "metrics/event/level.h"

enum {
    DEPTH_MAX = 32, /* of an attribute's value */
    STATUS_CODE_OK = 1,
    STATUS_CODE_ERROR = 2,
};

/* Texts are JSON, and point into the file. */
struct otlp_reader {
    struct loaded_trace *trace;
    struct json_fault *fault;
    struct text host, service;
    int32_t pid;
    struct buffer shared; /* the resource's fields, as loaded_trace.members has them */
    bool is_ours;         /* pmweave wrote this scope */
    struct table spans;   /* the place of each in `events`, by its ids and start */
    struct buffer value, scratch;
};

#define FOR_EACH_ELEMENT(walk, reader, array) \
    for (struct json_walk walk = json_walk((reader)->fault, array, JSON_ARRAY); \
         json_walk_next(&(walk));)

/* Adds an AnyValue to reader->value as plain JSON. */
static void add_plain_value(struct otlp_reader *reader, struct text any, int depth)
{
    struct buffer *json = &reader->value;
    struct text string, truth, integer, real, array, list, bytes, key, value;

    JSON_PICK(reader->fault, any, {"stringValue", &string}, {"intValue", &integer},
              {"boolValue", &truth}, {"doubleValue", &real}, {"arrayValue", &array},
              {"kvlistValue", &list}, {"bytesValue", &bytes});
    if (depth == DEPTH_MAX) {
        json_fail(reader->fault, any, "this value is nested too deeply");
    } else if (array.length > 0) {
        buffer_add_char(json, '[');
        FOR_EACH_ELEMENT (element, reader, json_member(reader->fault, array, "values")) {
            json_separate(json);
            add_plain_value(reader, element.value, depth + 1);
        }
        buffer_add_char(json, ']');
    } else if (list.length > 0) {
        buffer_add_char(json, '{');
        FOR_EACH_ELEMENT (pair, reader, json_member(reader->fault, list, "values")) {
            JSON_PICK(reader->fault, pair.value, {"key", &key}, {"value", &value});
            buffer_add_text(json_key(json, NULL), key.length ? key : TEXT("\"\""));
            buffer_add_char(json, ':');
            add_plain_value(reader, value, depth + 1);
        }
        buffer_add_char(json, '}');
    } else {
        const struct text kinds[] = {string, json_unquote(integer), truth, real,
                                     bytes,  TEXT("null")};
        const struct text *given = kinds;
        while (given->length == 0)
            given++;
        buffer_add_text(json, *given);
    }
}

/* It lasts until the next call. */
static struct text plain_value(struct otlp_reader *reader, struct text any)
{
    reader->value.length = 0;
    add_plain_value(reader, any, 0);
    return buffer_text(&reader->value);
}

static struct text string_value(struct otlp_reader *reader, struct text any)
{
    return json_member(reader->fault, any, "stringValue");
}

/* An enum is a number, or its name. */
static size_t enum_value(struct text value, const char *prefix, const char *const *names,
                         size_t count)
{
    struct text word = json_unquote(value);

    if (text_starts_with(word, text_of(prefix)))
        word = text_after(word, strlen(prefix));
    for (size_t i = 1; i < count; i++) {
        struct text name = json_unquote(text_of(names[i]));
        if ((word.length == 1 && word.data[0] == (char)('0' + i)) ||
            (word.length == name.length && !strncasecmp(word.data, name.data, name.length)))
            return i;
    }
    return 0;
}

/* A number that a thread or process can have, or 0. */
static int32_t task_number(struct text value)
{
    struct json_fault unused = {0};
    int64_t number = json_scaled(&unused, value, 1);

    return number > 0 && number <= INT32_MAX ? (int32_t)number : 0;
}

/* Of our own export, it also takes back what that added, and a loss's `name`. */
static void add_attributes(struct otlp_reader *reader, struct text attributes,
                           struct event_head *head, struct text *name)
{
    const struct text prefix = TEXT("weave.");
    struct text key, any, typed = {0};

    FOR_EACH_ELEMENT (attribute, reader, attributes) {
        JSON_PICK(reader->fault, attribute.value, {"key", &key}, {"value", &any});
        struct text word = json_unquote(key), value = plain_value(reader, any);
        bool is_ours = reader->is_ours && text_starts_with(word, prefix);
        struct json_fault fault = {0};
        if (is_ours && text_equal(word, TEXT("weave.json")))
            typed = string_value(reader, any);
        else if (is_ours && head->type == EVENT_LOSS && text_equal(word, TEXT("weave.name")))
            *name = string_value(reader, any);
        else if (!reader->is_ours && text_equal(word, TEXT("thread.id")) && task_number(value))
            head->tid = task_number(value);
        else if (!is_ours || !loaded_restore(&fault, text_after(word, prefix.length), value, head))
            loaded_add_member(reader->trace, key.length ? key : TEXT("\"\""), value);
        if (fault.cause)
            json_fail(reader->fault, any, fault.cause);
    }
    struct json_fault fault = {0};
    struct json_walk walk =
        json_walk(&fault, json_decode(reader->fault, typed, &reader->scratch), JSON_OBJECT);
    while (json_walk_next(&walk))
        loaded_add_member(reader->trace, walk.key, walk.value);
}

static struct event_head open_event(struct otlp_reader *reader, enum event_type type,
                                    enum event_source source)
{
    if (!reader->is_ours)
        buffer_add_text(&reader->trace->members, buffer_text(&reader->shared));
    return (struct event_head){
        .type = type, .source = source, .pid = reader->pid, .uid = UID_UNKNOWN};
}

static void add_count(struct otlp_reader *reader, struct text key, struct text count)
{
    if (json_scaled(reader->fault, count, 1) > 0)
        loaded_add_member(reader->trace, key, json_unquote(count));
}

/* The SDK keeps only so many events of a span. */
static void read_span_events(struct otlp_reader *reader, struct text span,
                             const struct event_head *parent)
{
    struct text events, dropped, time, name, attributes;

    JSON_PICK(reader->fault, span, {"events", &events}, {"droppedEventsCount", &dropped});
    FOR_EACH_ELEMENT (event, reader, events) {
        struct event_head head = open_event(reader, EVENT_POINT, SOURCE_MARKER);
        JSON_PICK(reader->fault, event.value, {"timeUnixNano", &time}, {"name", &name},
                  {"attributes", &attributes});
        head.time = json_scaled(reader->fault, time, 1) ?: parent->time;
        head.tid = parent->tid;
        head.parent = parent->id;
        memcpy(head.trace, parent->trace, sizeof head.trace);
        add_attributes(reader, attributes, &head, &name);
        loaded_add_event(reader->trace, event.value, reader->host, &head, name);
    }
    struct event_head loss = {.time = parent->time,
                              .duration = parent->duration,
                              .count = json_scaled(reader->fault, dropped, 1),
                              .pid = parent->pid,
                              .uid = UID_UNKNOWN,
                              .type = EVENT_LOSS,
                              .source = SOURCE_MARKER};
    if (loss.count > 0)
        loaded_add_event(reader->trace, span, reader->host, &loss, TEXT(""));
}

/* An exporter that tries again sends a span twice. The later one counts, with its events. */
static void drop_repeat(struct otlp_reader *reader, size_t first)
{
    struct loaded_event *events = reader->trace->events.items;
    const struct event_head *head = &events[first].head;
    uint64_t key[] = {head->id, head->time, events[first].host, 0, 0};

    memcpy(&key[3], head->trace, sizeof head->trace);
    size_t *range = table_value(&reader->spans, table_add(&reader->spans, KEY_OF(key), NULL));
    for (size_t i = range[0]; i < range[1]; i++)
        events[i].is_dropped = true;
    range[0] = first;
    range[1] = reader->trace->events.count;
}

/* As OTLP spells them, whichever way the file does. */
static void add_links(struct otlp_reader *reader, struct text links)
{
    struct buffer *json = &reader->value;
    struct text trace, span, attributes;

    json->length = 0;
    JSON_OPEN(json, NULL, '[');
    FOR_EACH_ELEMENT (link, reader, links) {
        uint8_t id[TRACE_ID_SIZE] = {0};
        JSON_PICK(reader->fault, link.value, {"traceId", &trace}, {"spanId", &span},
                  {"attributes", &attributes});
        loaded_read_id(reader->fault, trace, id, sizeof id);
        buffer_add_text(json_key(json, NULL), TEXT("{\"traceId\":\""));
        buffer_add_hex(json, id, sizeof id);
        buffer_add_text(json, TEXT("\",\"spanId\":\""));
        buffer_add_span_id(json, loaded_span_id(reader->fault, span));
        buffer_add_char(json, '"');
        if (attributes.length > 0)
            buffer_add_text(json_key(json, "attributes"), attributes);
        JSON_CLOSE(json, '}');
    }
    JSON_CLOSE(json, ']');
    if (json->length > strlen("[]"))
        loaded_add_member(reader->trace, TEXT("\"otel.links\""), buffer_text(json));
}

/* Their prefix keeps them apart from the span's attributes, and the export knows them by it. */
static void add_span_details(struct otlp_reader *reader, struct text span, struct event_head *head)
{
    static const char *const codes[] = {"unset", "ok", "error"};
    static const char *const kinds[] = {"",           "\"internal\"", "\"server\"",
                                        "\"client\"", "\"producer\"", "\"consumer\""};
    struct text kind, status, links, dropped, flags, state, code, message;

    JSON_PICK(reader->fault, span, {"kind", &kind}, {"status", &status}, {"links", &links},
              {"droppedAttributesCount", &dropped}, {"flags", &flags}, {"traceState", &state});
    JSON_PICK(reader->fault, status, {"code", &code}, {"message", &message});
    size_t outcome = enum_value(code, "STATUS_CODE_", codes, COUNT_OF(codes));
    size_t role = enum_value(kind, "SPAN_KIND_", kinds, COUNT_OF(kinds));
    head->has_status = outcome >= STATUS_CODE_OK;
    head->status = outcome == STATUS_CODE_ERROR;
    if (role > 1)
        loaded_add_member(reader->trace, TEXT("\"otel.kind\""), text_of(kinds[role]));
    if (json_unquote(message).length > 0)
        loaded_add_member(reader->trace, TEXT("\"otel.status_description\""), message);
    if (json_unquote(state).length > 0)
        loaded_add_member(reader->trace, TEXT("\"otel.trace_state\""), state);
    add_links(reader, links);
    add_count(reader, TEXT("\"otel.flags\""), flags);
    add_count(reader, TEXT("\"otel.dropped_attributes\""), dropped);
}

static void read_span(struct otlp_reader *reader, struct text span)
{
    struct event_head head = open_event(reader, EVENT_SPAN, SOURCE_MARKER);
    struct text trace, id, parent, name, start, finish, attributes;
    size_t first = reader->trace->events.count;

    JSON_PICK(reader->fault, span, {"traceId", &trace}, {"spanId", &id}, {"parentSpanId", &parent},
              {"name", &name}, {"startTimeUnixNano", &start}, {"endTimeUnixNano", &finish},
              {"attributes", &attributes});
    loaded_read_id(reader->fault, trace, head.trace, sizeof head.trace);
    head.id = loaded_span_id(reader->fault, id);
    head.parent = loaded_span_id(reader->fault, parent);
    head.time = json_scaled(reader->fault, start, 1);
    int64_t end = json_scaled(reader->fault, finish, 1);
    if (start.length == 0 || head.time < 0)
        json_fail(reader->fault, span, "this span has no start time");
    else if (end < head.time)
        head.state = SPAN_UNFINISHED;
    else
        head.duration = end - head.time;
    add_span_details(reader, span, &head);
    add_attributes(reader, attributes, &head, &name);
    if (!loaded_add_event(reader->trace, span, reader->host, &head, name))
        return;
    read_span_events(reader, span, &head);
    if (head.id != 0)
        drop_repeat(reader, first);
}

static void add_level(struct otlp_reader *reader, struct text record)
{
    static const char *const levels[] = {"\"trace\"",   "\"debug\"", "\"info\"",
                                         "\"warning\"", "\"error\"", "\"fatal\""};
    struct text word, number;

    JSON_PICK(reader->fault, record, {"severityText", &word}, {"severityNumber", &number});
    size_t rank = ((size_t)task_number(number) - 1) / 4; /* each level has four numbers */
    if (level_of_word(json_unquote(word)) == LEVEL_NONE && rank < COUNT_OF(levels))
        word = text_of(levels[rank]);
    if (json_unquote(word).length > 0)
        loaded_add_member(reader->trace, TEXT("\"level\""), word);
}

static void read_log_record(struct otlp_reader *reader, struct text record)
{
    struct event_head head = open_event(reader, EVENT_POINT, SOURCE_LOG);
    struct text time, observed, name, trace, parent, body, attributes;

    JSON_PICK(reader->fault, record, {"timeUnixNano", &time}, {"observedTimeUnixNano", &observed},
              {"eventName", &name}, {"traceId", &trace}, {"spanId", &parent}, {"body", &body},
              {"attributes", &attributes});
    head.time = json_scaled(reader->fault, time, 1) ?: json_scaled(reader->fault, observed, 1);
    if (time.length == 0 && observed.length == 0)
        json_fail(reader->fault, record, "this log record has no time");
    loaded_read_id(reader->fault, trace, head.trace, sizeof head.trace);
    head.parent = loaded_span_id(reader->fault, parent);
    if (!reader->is_ours) {
        add_level(reader, record);
        if (body.length > 0)
            loaded_add_member(reader->trace, TEXT("\"message\""), plain_value(reader, body));
        if (json_unquote(name).length == 0)
            name = reader->service.length ? reader->service : TEXT("log");
    } else if (text_equal(name, TEXT("\"weave:loss\""))) {
        head.type = EVENT_LOSS;
        head.source = SOURCE_NONE;
        head.count = COUNT_UNKNOWN;
        name.length = 0;
    }
    add_attributes(reader, attributes, &head, &name);
    loaded_add_event(reader->trace, record, reader->host, &head, name);
}

/* These describe the SDK and the machine at length, and would be in every event. */
static bool is_left_out(struct text key)
{
    return text_starts_with(key, TEXT("telemetry.")) || text_starts_with(key, TEXT("process.")) ||
           text_starts_with(key, TEXT("host.")) || text_starts_with(key, TEXT("os."));
}

static void read_resource(struct otlp_reader *reader, struct text resource)
{
    struct buffer *members = &reader->trace->members;
    struct text key, any;

    reader->host = reader->service = TEXT("");
    reader->pid = 0;
    FOR_EACH_ELEMENT (attribute, reader, json_member(reader->fault, resource, "attributes")) {
        JSON_PICK(reader->fault, attribute.value, {"key", &key}, {"value", &any});
        struct text word = json_unquote(key);
        if (text_equal(word, TEXT("host.name")))
            reader->host = string_value(reader, any);
        if (text_equal(word, TEXT("service.name")))
            reader->service = string_value(reader, any);
        if (text_equal(word, TEXT("process.pid")))
            reader->pid = task_number(plain_value(reader, any));
        if (word.length > 0 && !is_left_out(word))
            loaded_add_member(reader->trace, key, plain_value(reader, any));
    }
    reader->shared.length = 0;
    buffer_add_text(&reader->shared, buffer_text(members));
    members->length = 0;
}

static void read_scope(struct otlp_reader *reader, struct text scope)
{
    struct json_fault fault = {0}; /* what is intact of its records is read first */
    struct text about, spans, logs, metrics;

    JSON_PICK(&fault, scope, {"scope", &about}, {"spans", &spans}, {"logRecords", &logs},
              {"metrics", &metrics});
    reader->is_ours = text_equal(json_member(reader->fault, about, "name"), TEXT("\"pmweave\""));
    FOR_EACH_ELEMENT (span, reader, spans)
        read_span(reader, span.value);
    FOR_EACH_ELEMENT (record, reader, logs)
        read_log_record(reader, record.value);
    FOR_EACH_ELEMENT (metric, reader, metrics)
        reader->trace->skipped++;
    if (fault.cause)
        json_fail(reader->fault, (struct text){fault.at, 0}, fault.cause);
}

static bool key_has(struct text key, const char *part)
{
    return memmem(key.data, key.length, part, strlen(part));
}

/* As scopeSpans does, or the instrumentationLibrarySpans of older SDKs. */
static bool holds_records(struct text key)
{
    return key_has(key, "pans\"") || key_has(key, "ogs\"") || key_has(key, "etrics\"");
}

/* Grafana Tempo has "batches" for resourceSpans. */
static bool holds_resources(struct text key)
{
    return (text_starts_with(key, TEXT("\"resource")) && holds_records(key)) ||
           text_equal(key, TEXT("\"batches\""));
}

static void read_resources(struct otlp_reader *reader, struct text resources)
{
    FOR_EACH_ELEMENT (group, reader, resources) {
        struct json_fault left_for_later = {0};
        struct json_walk member = json_walk(reader->fault, group.value, JSON_OBJECT);
        read_resource(reader, json_member(&left_for_later, group.value, "resource"));
        while (json_walk_next(&member))
            if (holds_records(member.key))
                FOR_EACH_ELEMENT (scope, reader, member.value)
                    read_scope(reader, scope.value);
    }
}

static void read_request(struct otlp_reader *reader, struct text request)
{
    struct json_walk member = json_walk(reader->fault, request, JSON_OBJECT);
    bool is_request = false;

    while (json_walk_next(&member)) {
        is_request |= holds_resources(member.key);
        if (holds_resources(member.key))
            read_resources(reader, member.value);
    }
    if (!is_request && member.value.length > 0)
        json_fail(reader->fault, request, "this is no request of OTLP");
}

static void load(struct loaded_trace *trace, struct text json)
{
    struct otlp_reader reader = {trace, &trace->fault, .spans.value_size = 2 * sizeof(size_t)};
    struct json_walk request = json_walk(&trace->fault, json, JSON_SEQUENCE);

    trace->skipped_kinds = "records of metrics";
    while (json_walk_next(&request))
        read_request(&reader, request.value);
    table_clear(&reader.spans);
    buffer_free(&reader.shared);
    buffer_free(&reader.value);
    buffer_free(&reader.scratch);
}

static bool recognises(struct text start)
{
    struct json_walk member = json_walk(&(struct json_fault){0}, start, JSON_OBJECT);

    return json_walk_next(&member) && holds_resources(member.key) &&
           text_starts_with(member.value, TEXT("[")) &&
           (!key_has(member.key, "batches") || key_has(member.value, "\"resource\""));
}

const struct json_dialect otlp_dialect = {recognises, load};
