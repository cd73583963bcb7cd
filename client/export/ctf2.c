/*
 * CTF 2: a directory with a trace for each host. An event's own fields are its payload and the rest
 * is its context; each name and set of fields is a class, declared when it is first met.
 */
#include "client/export/export.h"
#include "metrics/util/table.h"
#include "metrics/event/json.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define PACKET_SIZE (256 * KIBIBYTE)
#define PACKET_MAGIC UINT64_C(0xc1fc1fc1)
#define FRAGMENT "\x1e{\"type\":"
#define NUMBER(type, bits) \
    "{\"type\":\"fixed-length-" type "\",\"length\":" #bits \
    ",\"byte-order\":\"little-endian\",\"alignment\":8"
#define ROLE(name, bits, role) \
    "{\"name\":\"" name \
    "\",\"field-class\":" NUMBER("unsigned-integer", bits) ",\"roles\":[\"" role "\"]}}"
#define STRUCTURE "{\"type\":\"structure\",\"member-classes\":["

enum {
    PACKET_HEADER_SIZE = 4 + 4 * 8
};

/* Time may not go backwards in a stream, so what comes late from a live host needs another. */
struct data_stream {
    struct buffer records;
    int64_t first, last;
};

struct host_trace {
    char *folder; /* NULL until the trace is started */
    struct table classes;
    struct buffer metadata; /* not yet written */
    struct data_stream *streams;
    size_t stream_count;
};

struct ctf2 {
    struct destination *destination;
    const struct feed *feed;
    struct host_trace *hosts;
    struct table folders;
    int64_t origin; /* of the clock: 1970, unless the first event is earlier */
    struct buffer context, payload, key, packet;
};

static void add_number(struct buffer *bytes, uint64_t value, size_t size)
{
    buffer_add(bytes, &(uint64_t){htole64(value)}, size);
}

static void start_trace(struct ctf2 *ctf, size_t host)
{
    static const char *const packet_context[] = {
        ROLE("packet_size", 64, "packet-total-length"),
        ROLE("content_size", 64, "packet-content-length"),
        ROLE("timestamp_begin", 64, "default-clock-timestamp"),
        ROLE("timestamp_end", 64, "packet-end-default-clock-timestamp"),
    };
    const char *name = feed_host(ctf->feed, host)->name;
    struct buffer *json = &ctf->hosts[host].metadata;

    ctf->hosts[host].folder = export_file_name(&ctf->folders, name);
    buffer_format(json, FRAGMENT "\"preamble\",\"version\":2}\n");
    buffer_format(json, FRAGMENT "\"trace-class\",\"environment\":{\"hostname\":");
    json_add_string(json, text_of(name));
    buffer_format(json, ",\"tracer_name\":\"pmweave\"},\"packet-header-field-class\":%s%s]}}\n",
                  STRUCTURE, ROLE("magic", 32, "packet-magic-number"));
    buffer_format(json,
                  FRAGMENT
                  "\"clock-class\",\"id\":\"wall\",\"name\":\"wall\",\"frequency\":%" PRId64
                  ",\"origin\":\"unix-epoch\",\"offset-from-origin\":{\"seconds\":%" PRId64 "}}\n",
                  SECOND, ctf->origin / SECOND);
    buffer_format(json, FRAGMENT "\"data-stream-class\",\"default-clock-class-id\":\"wall\","
                                 "\"packet-context-field-class\":" STRUCTURE);
    for (size_t i = 0; i < COUNT_OF(packet_context); i++)
        buffer_format(json, "%s%s", i ? "," : "", packet_context[i]);
    buffer_format(json, "]},\"event-record-header-field-class\":%s%s,%s]}}\n", STRUCTURE,
                  ROLE("id", 32, "event-record-class-id"),
                  ROLE("timestamp", 64, "default-clock-timestamp"));
}

static void declare_structure(struct buffer *json, const char *key, struct text fields)
{
    static const char *const classes[] = {
        [FIELD_INT] = NUMBER("signed-integer", 64),
        [FIELD_UINT] = NUMBER("unsigned-integer", 64),
        [FIELD_DOUBLE] = NUMBER("floating-point-number", 64),
        [FIELD_BOOL] = NUMBER("boolean", 8),
        [FIELD_STRING] = "{\"type\":\"null-terminated-string\"",
        [FIELD_JSON] = "{\"type\":\"null-terminated-string\"",
    };
    struct field field;

    if (fields.length == 0)
        return;
    buffer_format(json, ",\"%s-field-class\":" STRUCTURE, key);
    for (const char *comma = ""; export_next_field(&fields, &field); comma = ",") {
        buffer_format(json, "%s{\"name\":", comma);
        json_add_string(json, field.key);
        buffer_format(json, ",\"field-class\":%s}}", classes[field.type]);
    }
    buffer_add_text(json, TEXT("]}"));
}

static void add_shape(struct buffer *key, struct text fields)
{
    struct field field;

    while (export_next_field(&fields, &field)) {
        buffer_add(key, (uint8_t[]){field.type + 1, field.key.length}, 2);
        buffer_add_text(key, field.key);
    }
    buffer_add_char(key, '\0');
}

static uint32_t class_of(struct ctf2 *ctf, struct host_trace *trace, struct text name,
                         struct text payload)
{
    struct buffer *json = &trace->metadata;
    bool is_new;

    ctf->key.length = 0;
    add_shape(&ctf->key, buffer_text(&ctf->context));
    add_shape(&ctf->key, payload);
    buffer_add_text(&ctf->key, name);
    uint32_t id = table_add(&trace->classes, buffer_text(&ctf->key), &is_new);
    if (is_new) {
        buffer_format(json, FRAGMENT "\"event-record-class\",\"id\":%u,\"name\":", id);
        json_add_string(json, name);
        declare_structure(json, "specific-context", buffer_text(&ctf->context));
        declare_structure(json, "payload", payload);
        buffer_add_text(json, TEXT("}\n"));
    }
    return id;
}

static void add_string(struct buffer *bytes, struct text text)
{
    for (const char *nul; text.length > 0 && (nul = memchr(text.data, 0, text.length));) {
        buffer_add(bytes, text.data, nul - text.data);
        buffer_add_text(bytes, TEXT("\\x00"));
        text = text_after(text, nul - text.data + 1);
    }
    buffer_add_text(bytes, text);
    buffer_add_char(bytes, '\0');
}

static void add_values(struct buffer *bytes, struct text fields)
{
    struct field field;

    while (export_next_field(&fields, &field)) {
        if (field.type == FIELD_STRING || field.type == FIELD_JSON)
            add_string(bytes, field.string);
        else if (field.type == FIELD_BOOL)
            add_number(bytes, field.boolean, 1);
        else
            add_number(bytes, field.unsigned_integer, sizeof field.unsigned_integer);
    }
}

static void write_metadata(struct ctf2 *ctf, struct host_trace *trace)
{
    destination_append(ctf->destination, trace->folder, "metadata", buffer_text(&trace->metadata));
    trace->metadata.length = 0;
}

static void write_packet(struct ctf2 *ctf, struct host_trace *trace, struct data_stream *stream)
{
    uint64_t bits = (PACKET_HEADER_SIZE + stream->records.length) * 8;
    const uint64_t context[] = {bits, bits, wrapping_sub(stream->first, ctf->origin),
                                wrapping_sub(stream->last, ctf->origin)};
    char name[32];

    ctf->packet.length = 0;
    add_number(&ctf->packet, PACKET_MAGIC, sizeof(uint32_t));
    for (size_t i = 0; i < COUNT_OF(context); i++)
        add_number(&ctf->packet, context[i], sizeof *context);
    buffer_add_text(&ctf->packet, buffer_text(&stream->records));
    snprintf(name, sizeof name, "stream_%td", stream - trace->streams);
    destination_append(ctf->destination, trace->folder, name, buffer_text(&ctf->packet));
    stream->records.length = 0;
    write_metadata(ctf, trace);
}

static struct data_stream *stream_for(struct host_trace *trace, int64_t time)
{
    for (size_t i = 0; i < trace->stream_count; i++)
        if (trace->streams[i].last <= time)
            return &trace->streams[i];
    trace->streams = must_realloc(trace->streams, trace->stream_count + 1, sizeof *trace->streams);
    trace->streams[trace->stream_count] = (struct data_stream){0};
    return &trace->streams[trace->stream_count++];
}

/* The context is in ctf->context. */
static void put_record(struct ctf2 *ctf, size_t host, int64_t time, struct text name,
                       struct text payload)
{
    struct host_trace *trace = &ctf->hosts[host];

    if (ctf->folders.count == 0 && time < 0 && time > TIME_MIN + 2 * SECOND)
        ctf->origin = time - time % SECOND - SECOND;
    if (time < ctf->origin)
        error_set(&ctf->destination->failure, "an event is earlier than a CTF clock can say");
    if (!trace->folder)
        start_trace(ctf, host);
    struct data_stream *stream = stream_for(trace, time);
    if (stream->records.length == 0)
        stream->first = time;
    stream->last = time;
    add_number(&stream->records, class_of(ctf, trace, name, payload), sizeof(uint32_t));
    add_number(&stream->records, wrapping_sub(time, ctf->origin), sizeof time);
    add_values(&stream->records, buffer_text(&ctf->context));
    add_values(&stream->records, payload);
    if (stream->records.length >= PACKET_SIZE)
        write_packet(ctf, trace, stream);
}

static void put_event(void *export, size_t host, const struct event *event)
{
    struct ctf2 *ctf = export;
    struct export_attributes attributes = {event, .scratch = &ctf->key};
    struct field field;

    ctf->context.length = 0;
    if (event->head.type != EVENT_POINT)
        fields_add_int(&ctf->context, TEXT("duration_ns"), event->head.duration);
    while (export_next_attribute(&attributes, &field))
        fields_add(&ctf->context, &field);
    put_record(ctf, host, event->head.time, export_name(event), event->fields);
}

static void put_sample(void *export, size_t host, const struct sample *sample)
{
    struct ctf2 *ctf = export;
    const struct series *series = sample->series;

    ctf->context.length = ctf->payload.length = 0;
    fields_add_string(&ctf->context, TEXT("units"), text_of(series->units_text));
    if (series->instance)
        fields_add_string(&ctf->payload, TEXT("instance"), text_of(series->instance));
    if (sample->exact.type == FIELD_STRING)
        fields_add_string(&ctf->payload, TEXT("value"), sample->exact.string);
    else
        fields_add_double(&ctf->payload, TEXT("value"), sample->value);
    put_record(ctf, host, sample->time, text_of(series->metric), buffer_text(&ctf->payload));
}

static void *begin(struct destination *destination, const struct feed *feed)
{
    struct ctf2 *ctf = must_calloc(1, sizeof *ctf);

    ctf->destination = destination;
    ctf->feed = feed;
    ctf->hosts = must_calloc(feed_host_count(feed), sizeof *ctf->hosts);
    return ctf;
}

static void end_trace(struct ctf2 *ctf, struct host_trace *trace)
{
    for (size_t i = 0; i < trace->stream_count; i++) {
        if (trace->streams[i].records.length > 0)
            write_packet(ctf, trace, &trace->streams[i]);
        buffer_free(&trace->streams[i].records);
    }
    write_metadata(ctf, trace);
    table_clear(&trace->classes);
    buffer_free(&trace->metadata);
    free(trace->streams);
    free(trace->folder);
}

static void end(void *export)
{
    struct ctf2 *ctf = export;

    for (size_t host = 0; host < feed_host_count(ctf->feed); host++) {
        if (!ctf->hosts[host].folder)
            start_trace(ctf, host);
        end_trace(ctf, &ctf->hosts[host]);
    }
    table_clear(&ctf->folders);
    buffer_free(&ctf->context);
    buffer_free(&ctf->payload);
    buffer_free(&ctf->key);
    buffer_free(&ctf->packet);
    free(ctf->hosts);
    free(ctf);
}

const struct export_format ctf2_format = {.name = "ctf2",
                                          .is_directory = true,
                                          .begin = begin,
                                          .put_event = put_event,
                                          .put_sample = put_sample,
                                          .end = end};
