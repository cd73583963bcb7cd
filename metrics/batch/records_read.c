#include "metrics/batch/records.h"
#include "metrics/event/json.h"

/* What one record says, of an event or of the batch. */
struct parsed_record {
    struct event *event;
    struct batch_header *header;
    uint32_t version; /* 0 unless it is a leading record */
    bool is_context;
    bool has_count;
    uint64_t count;
};

static inline bool take(struct text *rest, void *value, size_t size)
{
    if (rest->length < size)
        return false;
    memcpy(value, rest->data, size);
    *rest = text_after(*rest, size);
    return true;
}

#define GET(value, place) \
    ((value).length == sizeof(place) && take(&(value), &(place), sizeof(place)))

static int64_t integer_field(struct text fields, struct text key)
{
    struct field field;

    return fields_find(fields, key, &field) && field.type == FIELD_INT ? field.integer : 0;
}

static bool read_clock(struct records_reader *reader, struct text json)
{
    struct field state;

    reader->fields.length = 0;
    if (!json_to_fields(json, &reader->fields))
        return false;
    struct text fields = buffer_text(&reader->fields);
    reader->clock = (struct clock_tag){
        .offset = integer_field(fields, TEXT("offset_ns")),
        .bound = integer_field(fields, TEXT("bound_ns")),
        .rate_ppb = (int32_t)integer_field(fields, TEXT("rate_ppb")),
        .epoch = (uint16_t)integer_field(fields, TEXT("epoch")),
    };
    if (fields_find(fields, TEXT("state"), &state) && state.type == FIELD_STRING)
        reader->clock.quality = clock_quality_named(state.string);
    return true;
}

static bool read_context(struct records_reader *reader, struct parsed_record *record,
                         enum metric_id name, struct text value)
{
    uint32_t more;

    switch (name) {
    case METRIC_PARAM_VERSION:
        record->is_context = true;
        return GET(value, record->version);
    case METRIC_PARAM_STREAM:
        return GET(value, record->header->stream);
    case METRIC_PARAM_SEQUENCE:
        return GET(value, record->header->sequence);
    case METRIC_PARAM_SURPLUS:
        return GET(value, record->header->losses.surplus);
    case METRIC_PARAM_UNCOUNTED:
        return GET(value, record->header->losses.uncounted);
    case METRIC_PARAM_EPOCH:
        return GET(value, record->header->resume.epoch);
    case METRIC_PARAM_RESUME:
        return GET(value, record->header->resume.index);
    case METRIC_PARAM_MORE:
        record->header->more = GET(value, more) && more;
        return true;
    case METRIC_PARAM_CLOCK:
        record->is_context = true;
        return read_clock(reader, value);
    default:
        return true; /* of a later release */
    }
}

static inline bool read_parameter(struct records_reader *reader, struct parsed_record *record,
                                  enum metric_id name, struct text value)
{
    struct event *event = record->event;

    switch (name) {
    case METRIC_PARAM_ID:
        return GET(value, event->head.id);
    case METRIC_PARAM_PARENT:
        return GET(value, event->head.parent);
    case METRIC_PARAM_NAME:
        reader->texts.name = value;
        return true;
    case METRIC_PARAM_SOURCE:
        reader->texts.source = value;
        return true;
    case METRIC_PARAM_FIELDS:
        reader->texts.fields = value;
        return true;
    case METRIC_PARAM_DURATION:
        return GET(value, event->head.duration);
    case METRIC_PARAM_STATUS:
        event->head.has_status = true;
        return GET(value, event->head.status);
    case METRIC_PARAM_STATE:
        if (event->head.type == EVENT_SPAN)
            event->head.state = span_state_named(value);
        return true;
    case METRIC_PARAM_PID:
        return GET(value, event->head.pid);
    case METRIC_PARAM_TID:
        return GET(value, event->head.tid);
    case METRIC_PARAM_UID:
        return GET(value, event->head.uid);
    case METRIC_PARAM_TRACE:
        reader->texts.trace = value;
        return true;
    case METRIC_PARAM_CAUSE:
        event->head.type = EVENT_LOSS;
        event->head.cause = loss_cause_named(value);
        return true;
    case METRIC_PARAM_COUNT:
        record->has_count = true;
        return GET(value, record->count);
    default:
        return read_context(reader, record, name, value);
    }
}

/* The catalog lists the parameters in the order of their items. */
static enum metric_id parameter_named(pmID pmid)
{
    unsigned cluster = pmid >> 10 & 0xfff, item = pmid & 0x3ff, id = METRIC_PARAM_ID + item;

    if (id >= METRIC_COUNT || cluster != catalog_metrics[METRIC_PARAM_ID].cluster ||
        catalog_metrics[id].cluster != cluster)
        return METRIC_COUNT;
    return id;
}

static bool read_record(struct records_reader *reader, struct parsed_record *record)
{
    struct event_head *event = &record->event->head;
    struct record_head head;

    if (!take(&reader->rest, &head, sizeof head) || (head.flags & PM_EVENT_FLAG_MISSED))
        return false;
    bool starts = head.flags & PM_EVENT_FLAG_START, ends = head.flags & PM_EVENT_FLAG_END;
    static const struct event blank;
    *record->event = blank;
    reader->texts = (struct record_texts){0};
    event->time = (int64_t)((uint64_t)head.seconds * SECOND + (uint64_t)head.nanoseconds);
    event->clock = reader->clock;
    event->uid = UID_UNKNOWN;
    event->type = starts || ends ? EVENT_SPAN : EVENT_POINT;
    event->state = starts && !ends ? SPAN_RUNNING : SPAN_DONE;
    struct text rest = reader->rest;
    for (; head.parameters > 0; head.parameters--) {
        pmEventParameter parameter;
        if (!take(&rest, &parameter, sizeof parameter) || parameter.ep_len < PM_VAL_HDR_SIZE)
            return false;
        struct text value = {rest.data, parameter.ep_len - PM_VAL_HDR_SIZE};
        if (padded_size(value.length) > rest.length ||
            !read_parameter(reader, record, parameter_named(parameter.ep_pmid), value))
            return false;
        rest = text_after(rest, padded_size(value.length));
    }
    reader->rest = rest;
    if (ends && !starts)
        event->time = wrapping_sub(event->time, event->duration);
    if (event->type == EVENT_LOSS)
        event->count = record->has_count && record->count <= INT64_MAX ? (int64_t)record->count
                                                                       : COUNT_UNKNOWN;
    reader->records--;
    return true;
}

static bool damaged(struct records_reader *reader, struct error *error)
{
    int32_t left = reader->records;

    reader->records = 0;
    return error_set(error, "a batch of events is damaged, with %d records still to come", left);
}

bool records_open(struct records_reader *reader, struct text value, struct batch_header *header,
                  struct error *error)
{
    struct event unused;
    struct parsed_record leading = {.event = &unused, .header = header};

    reader->rest = value;
    reader->clock = (struct clock_tag){0};
    if (!take(&reader->rest, &reader->records, sizeof reader->records) || reader->records < 0)
        return damaged(reader, error);
    if (reader->records == 0)
        return true;
    bool intact = read_record(reader, &leading);
    if (leading.version > RECORDS_VERSION) {
        reader->records = 0;
        return error_set(error, "events are in format %u, and this release reads %d: upgrade Weave",
                         leading.version, RECORDS_VERSION);
    }
    return (intact && leading.version > 0) || damaged(reader, error);
}

int records_read_head(struct records_reader *reader, struct event *event, struct error *error)
{
    while (reader->records > 0) {
        struct batch_header unused;
        struct parsed_record record = {.event = event, .header = &unused};
        if (!read_record(reader, &record)) {
            damaged(reader, error);
            return -1;
        }
        if (!record.is_context)
            return 1;
    }
    return 0;
}

bool records_read_rest(struct records_reader *reader, bool skips_fields, struct event *event)
{
    const struct record_texts *texts = &reader->texts;

    event->head.source = event_source_named(texts->source);
    if (texts->name.data)
        event->name = event_clean_name(texts->name, &reader->name);
    if (texts->fields.data && !skips_fields) {
        reader->fields.length = 0;
        if (!json_to_fields(texts->fields, &reader->fields))
            return false;
        event->fields = buffer_text(&reader->fields);
    }
    return !texts->trace.data ||
           text_decode_hex(texts->trace, event->head.trace, sizeof event->head.trace);
}
