/* Chrome's trace event JSON, for Perfetto and DevTools. A host is a process there. */
#include "client/analysis/messages.h"
#include "client/export/export.h"
#include "client/export/tracks.h"
#include "metrics/event/json.h"

#include <inttypes.h>
#include <math.h>

struct chrome {
    const struct feed *feed;
    struct buffer *json;
    /* Times are microseconds in a double, which since 1970 would not hold nanoseconds. */
    int64_t origin;
    bool has_origin, has_records;
    bool *is_host_named;
    struct export_tracks tracks;
    struct buffer scratch;
};

struct chrome_track {
    size_t host;
    uint64_t number;
};

static void add_microseconds(struct buffer *json, int64_t nanoseconds)
{
    uint64_t size = nanoseconds < 0 ? -(uint64_t)nanoseconds : (uint64_t)nanoseconds;
    const char fraction[] = {'.', (char)('0' + size / 100 % 10), (char)('0' + size / 10 % 10),
                             (char)('0' + size % 10)};

    if (nanoseconds < 0)
        buffer_add_char(json, '-');
    buffer_add_uint(json, size / MICROSECOND);
    buffer_add(json, fraction, sizeof fraction);
}

/* Readers add ts and dur as doubles, and DevTools drops a span if its neighbour then ends a hair
 * too late. So where the plain sum would miss the end, dur takes up the rounding error. */
static void add_duration(struct chrome *chrome, const struct event_head *head)
{
    int64_t offset = wrapping_sub(head->time, chrome->origin);
    double start = (double)offset / MICROSECOND;
    double end = (double)wrapping_add(offset, head->duration) / MICROSECOND;

    if (start + (double)head->duration / MICROSECOND == end)
        add_microseconds(json_key(chrome->json, "dur"), head->duration);
    else
        JSON_DOUBLE(chrome->json, "dur", end - start);
}

/* The caller adds the other members, and the closing brace. */
static void open_record(struct chrome *chrome, char phase, struct chrome_track place,
                        const char *category, struct text name, int64_t time)
{
    struct buffer *json = chrome->json;

    /* The comma is not left to the writer, since the buffer may have been flushed. */
    if (chrome->has_records)
        buffer_add_text(json, TEXT(",\n"));
    chrome->has_records = true;
    JSON_OPEN(json, NULL, '{');
    export_add_word(json_key(json, "ph"), (struct text){&phase, 1});
    JSON_INT(json, "pid", place.host + 1);
    JSON_INT(json, "tid", place.number);
    export_add_word(json_key(json, "cat"), text_of(category));
    JSON_TEXT(json, "name", name);
    add_microseconds(json_key(json, "ts"), wrapping_sub(time, chrome->origin));
}

static void add_name(struct chrome *chrome, struct chrome_track place, struct text kind,
                     struct text name)
{
    open_record(chrome, 'M', place, "__metadata", kind, chrome->origin);
    JSON_OPEN(chrome->json, "args", '{');
    JSON_TEXT(chrome->json, "name", name);
    buffer_add_text(chrome->json, TEXT("}}"));
}

static void prepare(struct chrome *chrome, size_t host, int64_t time)
{
    if (!chrome->has_origin)
        chrome->origin = wrapping_sub(time, (time % SECOND + SECOND) % SECOND);
    chrome->has_origin = true;
    if (!chrome->is_host_named[host])
        add_name(chrome, (struct chrome_track){host, 0}, TEXT("process_name"),
                 text_of(feed_host(chrome->feed, host)->name));
    chrome->is_host_named[host] = true;
}

static struct chrome_track place_event(struct chrome *chrome, size_t host,
                                       const struct event *event)
{
    struct export_track track = export_tracks_place(&chrome->tracks, host, event);
    /* Viewers take a thread with its process's number to be the main one. */
    struct chrome_track place = {host, feed_host_count(chrome->feed) + track.number + 1};

    if (track.name.length > 0)
        add_name(chrome, place, TEXT("thread_name"), track.name);
    return place;
}

static void add_arguments(struct chrome *chrome, const struct event *event, bool is_slice)
{
    struct export_attributes attributes = {event, .scratch = &chrome->scratch};
    struct field field;

    JSON_OPEN(chrome->json, "args", '{');
    if (is_slice && event->head.type == EVENT_POINT)
        JSON_STRING(chrome->json, "type", "point");
    while (export_next_attribute(&attributes, &field)) {
        export_add_word(json_key(chrome->json, NULL), field.key);
        buffer_add_char(chrome->json, ':');
        if (field.type == FIELD_STRING && attributes.id != ATTRIBUTE_NAME)
            export_add_word(chrome->json, field.string);
        else
            json_add_value(chrome->json, &field);
    }
    if (event->fields.length)
        json_add_fields(json_key(chrome->json, "fields"), event->fields);
    JSON_CLOSE(chrome->json, '}');
}

/* 0 if the event is not that end of a message. It has as many bits as a reader's double holds. */
static uint64_t flow_id(struct chrome *chrome, const struct event *event, enum message_side side)
{
    struct text key = message_key(event->fields, side, &chrome->scratch);

    return key.length ? text_hash(key) >> 11 : 0;
}

static void add_flow(struct chrome *chrome, char phase, struct chrome_track place, uint64_t id,
                     int64_t time)
{
    open_record(chrome, phase, place, "message", TEXT("message"), time);
    JSON_INT(chrome->json, "id", id);
    JSON_STRING(chrome->json, "bp", "e");
    JSON_CLOSE(chrome->json, '}');
}

static void put_event(void *export, size_t host, const struct event *event)
{
    struct chrome *chrome = export;
    const struct event_head *head = &event->head;
    uint64_t sends = flow_id(chrome, event, MESSAGE_SEND);
    uint64_t receives = flow_id(chrome, event, MESSAGE_RECEIVE);
    /* A flow attaches only to a slice, be it of no length. */
    bool is_slice = head->type != EVENT_POINT || sends || receives;
    /* DevTools attaches it only to a slice of its own category. */
    const char *category = sends || receives          ? "message"
                           : head->type == EVENT_LOSS ? "loss"
                                                      : event_source_name(head->source);

    prepare(chrome, host, head->time);
    struct chrome_track place = place_event(chrome, host, event);
    open_record(chrome, is_slice ? 'X' : 'I', place, category, export_name(event), head->time);
    if (is_slice)
        add_duration(chrome, head);
    else
        JSON_STRING(chrome->json, "s", "t");
    add_arguments(chrome, event, is_slice);
    JSON_CLOSE(chrome->json, '}');
    if (sends)
        add_flow(chrome, 's', place, sends, head->time);
    /* A span has its message in its last nanosecond. */
    if (receives)
        add_flow(chrome, 'f', place, receives,
                 wrapping_add(head->time, max_i64(head->duration, 1) - 1));
}

static void put_sample(void *export, size_t host, const struct sample *sample)
{
    struct chrome *chrome = export;
    const struct series *series = sample->series;

    if (!isfinite(sample->value))
        return;
    prepare(chrome, host, sample->time);
    chrome->scratch.length = 0;
    buffer_add_text(&chrome->scratch, text_of(series->metric));
    if (series->instance)
        buffer_format(&chrome->scratch, "[%s]", series->instance);
    open_record(chrome, 'C', (struct chrome_track){host, 0}, "counter",
                buffer_text(&chrome->scratch), sample->time);
    JSON_OPEN(chrome->json, "args", '{');
    json_add_member(chrome->json,
                    &(struct field){text_of(*series->units_text ? series->units_text : "value"),
                                    FIELD_DOUBLE, .real = sample->value});
    buffer_add_text(chrome->json, TEXT("}}"));
}

static void *begin(struct destination *destination, const struct feed *feed)
{
    struct chrome *chrome = must_calloc(1, sizeof *chrome);

    chrome->feed = feed;
    chrome->json = &destination->pending;
    chrome->is_host_named = must_calloc(feed_host_count(feed), sizeof(bool));
    buffer_add_text(chrome->json, TEXT("{\"traceEvents\":[\n"));
    return chrome;
}

static void end(void *export)
{
    struct chrome *chrome = export;

    buffer_format(chrome->json,
                  "\n],\"displayTimeUnit\":\"ns\",\"otherData\":{\"origin_ns\":\"%" PRId64 "\"}}\n",
                  chrome->origin);
    export_tracks_free(&chrome->tracks);
    buffer_free(&chrome->scratch);
    free(chrome->is_host_named);
    free(chrome);
}

const struct export_format chrome_format = {
    .name = "chrome", .begin = begin, .put_event = put_event, .put_sample = put_sample, .end = end};
