#include "metrics/batch/records.h"
#include "metrics/event/json.h"

/* Room for every parameter of a record but the bytes of its name and its JSON. */
enum {
    RECORD_ROOM = 512,
    CHART_FIELDS_MAX = 2000 /* so that a full lane fits in a value */
};

/* A record being written into room that is already reserved. */
struct record_builder {
    char *start, *at;
    int32_t parameters;
    uint32_t domain_bits;
};

static struct record_builder start_record(const struct records_writer *writer, char *start)
{
    return (struct record_builder){start, start + sizeof(struct record_head), 0,
                                   (uint32_t)writer->domain << 22};
}

static inline void put(struct record_builder *record, enum metric_id name, int type,
                       const void *value, size_t size)
{
    const struct metric *metric = &catalog_metrics[name];
    pmEventParameter head = {
        /* What pmID_build() gives, without a call into libpcp. */
        .ep_pmid = record->domain_bits | metric->cluster << 10 | metric->item,
        .ep_len = PM_VAL_HDR_SIZE + size,
        .ep_type = type,
    };
    char *end = record->at + sizeof head + padded_size(size);

    memset(end - 4, 0, 4);
    memcpy(record->at, &head, sizeof head);
    copy_short(record->at + sizeof head, value, size);
    record->at = end;
    record->parameters++;
}

static inline void put_text(struct record_builder *record, enum metric_id name, struct text text)
{
    put(record, name, PM_TYPE_STRING, text.data, text.length);
}

static inline void put_u64(struct record_builder *record, enum metric_id name, uint64_t value)
{
    put(record, name, PM_TYPE_U64, &value, sizeof value);
}

static inline void put_u32(struct record_builder *record, enum metric_id name, uint32_t value)
{
    put(record, name, PM_TYPE_U32, &value, sizeof value);
}

static inline void put_i32(struct record_builder *record, enum metric_id name, int32_t value)
{
    put(record, name, PM_TYPE_32, &value, sizeof value);
}

static inline void end_record(struct records_writer *writer, const struct record_builder *record,
                              uint32_t flags, int64_t time)
{
    struct record_head head = {time / SECOND, time % SECOND, flags, record->parameters};

    if (head.nanoseconds < 0) {
        head.nanoseconds += SECOND;
        head.seconds--;
    }
    /* Member by member: reading the structure back whole would stall on its stores. */
    char *out = mempcpy(record->start, &head.seconds, sizeof head.seconds);
    out = mempcpy(out, &head.nanoseconds, sizeof head.nanoseconds);
    memcpy(mempcpy(out, &head.flags, sizeof head.flags), &head.parameters, sizeof head.parameters);
    writer->value.length += record->at - record->start;
    writer->records++;
}

/* Always of one size, so that records_finish() can write it again in place. */
static void put_header(struct record_builder *record, const struct batch_header *header)
{
    put_u32(record, METRIC_PARAM_VERSION, RECORDS_VERSION);
    put_u64(record, METRIC_PARAM_STREAM, header->stream);
    put_u64(record, METRIC_PARAM_SEQUENCE, header->sequence);
    put_u64(record, METRIC_PARAM_EPOCH, header->resume.epoch);
    put_u64(record, METRIC_PARAM_RESUME, header->resume.index);
    put_u32(record, METRIC_PARAM_MORE, header->more);
    put_u64(record, METRIC_PARAM_SURPLUS, header->losses.surplus);
    put_u64(record, METRIC_PARAM_UNCOUNTED, header->losses.uncounted);
}

static void put_clock(struct records_writer *writer, struct record_builder *record)
{
    const struct clock_tag *clock = &writer->clock;
    struct buffer *json = &writer->scratch;

    json->length = 0;
    buffer_format(json, "{\"state\":\"%s\",\"epoch\":%u", clock_quality_name(clock->quality),
                  clock->epoch);
    if (clock->offset || clock->rate_ppb)
        buffer_format(json, ",\"offset_ns\":%lld,\"rate_ppb\":%d", (long long)clock->offset,
                      clock->rate_ppb);
    if (clock->bound)
        buffer_format(json, ",\"bound_ns\":%lld", (long long)clock->bound);
    buffer_add_char(json, '}');
    put_text(record, METRIC_PARAM_CLOCK, buffer_text(json));
}

static void start_array(struct records_writer *writer)
{
    buffer_add(&writer->value, (char[ARRAY_HEAD_SIZE]){0}, ARRAY_HEAD_SIZE);
}

/* The leading record, or one that changes the clock for the records after it. */
static void write_context(struct records_writer *writer, const struct clock_tag *clock,
                          int64_t time)
{
    if (writer->records == 0)
        start_array(writer);
    struct record_builder record =
        start_record(writer, buffer_reserve(&writer->value, RECORD_ROOM));

    if (writer->records == 0)
        put_header(&record, &(struct batch_header){0});
    if (clock) {
        writer->clock = *clock;
        put_clock(writer, &record);
    }
    end_record(writer, &record, PM_EVENT_FLAG_POINT, time);
}

/* PCP wants an id first and a parent second, so without an id the name goes first. */
static uint32_t put_identity(struct record_builder *record, const struct event *event)
{
    const struct event_head *head = &event->head;
    bool has_id = head->type != EVENT_LOSS && head->id != 0;

    if (has_id)
        put_u64(record, METRIC_PARAM_ID, head->id);
    else if (event->name.length > 0 || head->parent)
        put_text(record, METRIC_PARAM_NAME, event->name);
    if (head->parent)
        put_u64(record, METRIC_PARAM_PARENT, head->parent);
    if (has_id)
        put_text(record, METRIC_PARAM_NAME, event->name);
    if (head->source != SOURCE_NONE)
        put_text(record, METRIC_PARAM_SOURCE, text_of(event_source_name(head->source)));
    return (has_id ? PM_EVENT_FLAG_ID : 0) | (head->parent ? PM_EVENT_FLAG_PARENT : 0);
}

static void put_outcome(struct record_builder *record, const struct event_head *head)
{
    if (head->type == EVENT_LOSS) {
        put_text(record, METRIC_PARAM_CAUSE, text_of(loss_cause_name(head->cause)));
        if (head->count >= 0)
            put_u64(record, METRIC_PARAM_COUNT, head->count);
    }
    if (head->duration != 0)
        put(record, METRIC_PARAM_DURATION, PM_TYPE_64, &head->duration, sizeof head->duration);
    if (head->has_status)
        put_i32(record, METRIC_PARAM_STATUS, head->status);
    if (head->type == EVENT_SPAN && head->state == SPAN_UNFINISHED)
        put_text(record, METRIC_PARAM_STATE, text_of(span_state_name(head->state)));
}

static void put_origin(struct records_writer *writer, struct record_builder *record,
                       const struct event_head *head)
{
    if (head->pid)
        put_i32(record, METRIC_PARAM_PID, head->pid);
    if (head->tid)
        put_i32(record, METRIC_PARAM_TID, head->tid);
    if (head->uid != UID_UNKNOWN)
        put_u32(record, METRIC_PARAM_UID, head->uid);
    if (event_has_trace(head)) {
        size_t start = writer->scratch.length;
        buffer_add_hex(&writer->scratch, head->trace, sizeof head->trace);
        put_text(record, METRIC_PARAM_TRACE, text_after(buffer_text(&writer->scratch), start));
    }
}

void records_write(struct records_writer *writer, const struct event *event, bool was_running)
{
    const struct event_head *head = &event->head;
    int64_t time = head->time;
    uint32_t flags = PM_EVENT_FLAG_POINT;

    if (head->type == EVENT_SPAN && head->state == SPAN_RUNNING) {
        flags = PM_EVENT_FLAG_START;
    } else if (head->type == EVENT_SPAN && was_running) {
        flags = PM_EVENT_FLAG_END;
        time = wrapping_add(time, head->duration);
    } else if (head->type == EVENT_SPAN) {
        flags = PM_EVENT_FLAG_START | PM_EVENT_FLAG_END;
    }
    if (writer->records == 0 || memcmp(&writer->clock, &head->clock, sizeof head->clock) != 0)
        write_context(writer, &head->clock, time);

    writer->scratch.length = 0;
    if (event->fields.length > 0)
        json_add_fields(&writer->scratch, event->fields);
    size_t json_length = writer->scratch.length;
    size_t room = RECORD_ROOM + event->name.length + json_length;
    struct record_builder record = start_record(writer, buffer_reserve(&writer->value, room));

    flags |= put_identity(&record, event);
    put_outcome(&record, head);
    put_origin(writer, &record, head);
    if (json_length > 0)
        put_text(&record, METRIC_PARAM_FIELDS, (struct text){writer->scratch.data, json_length});
    end_record(writer, &record, flags, time);
}

/* With no record that leads, and in microseconds, which is all that pmchart reads. */
void records_write_for_chart(struct records_writer *writer, const struct event *event,
                             uint32_t flags, int64_t time, struct text parent_lane)
{
    if (writer->records == 0)
        start_array(writer);
    writer->scratch.length = 0;
    if (flags != PM_EVENT_FLAG_END && event->fields.length > 0)
        json_add_fields(&writer->scratch, event->fields);
    struct text json = text_cut(buffer_text(&writer->scratch), CHART_FIELDS_MAX);
    struct record_builder record = start_record(
        writer, buffer_reserve(&writer->value, RECORD_ROOM + event->name.length + json.length));

    record.at = record.start + offsetof(pmEventRecord, er_param);
    if (parent_lane.length > 0)
        put_text(&record, METRIC_PARAM_PARENT_LANE, parent_lane);
    put_text(&record, METRIC_PARAM_NAME, event->name);
    put_outcome(&record, &event->head);
    if (json.length > 0)
        put_text(&record, METRIC_PARAM_FIELDS, json);
    pmEventRecord head = {
        .er_timestamp = {(int32_t)(time / SECOND), (int32_t)(time % SECOND / MICROSECOND)},
        .er_flags = flags | (parent_lane.length > 0 ? PM_EVENT_FLAG_PARENT : 0),
        .er_nparams = record.parameters};
    memcpy(record.start, &head, offsetof(pmEventRecord, er_param));
    writer->value.length += record.at - record.start;
    writer->records++;
}

static pmValueBlock *end_array(struct records_writer *writer, int type)
{
    memcpy(writer->value.data + PM_VAL_HDR_SIZE, &writer->records, sizeof writer->records);
    writer->records = 0;
    return value_block_from(&writer->value, type);
}

pmValueBlock *records_finish_for_chart(struct records_writer *writer)
{
    if (writer->records == 0)
        start_array(writer);
    return end_array(writer, PM_TYPE_EVENT);
}

pmValueBlock *records_finish(struct records_writer *writer, const struct batch_header *header)
{
    if (!header) {
        start_array(writer);
    } else {
        if (writer->records == 0)
            write_context(writer, NULL, header->time);
        struct record_builder leading = start_record(writer, writer->value.data + ARRAY_HEAD_SIZE);
        put_header(&leading, header);
    }
    return end_array(writer, PM_TYPE_HIGHRES_EVENT);
}
