#include "metrics/batch/batch.h"

#include "metrics/batch/codec.h"

#include <stdlib.h>

struct batch_writer {
    struct packed_writer *packed; /* NULL when writing records */
    struct records_writer records;
};

struct batch_reader {
    enum batch_format format;
    bool skips_fields;
    struct records_reader records;
    struct packed_reader *packed;
};

struct batch_writer *batch_writer_new(enum batch_format format, int domain)
{
    struct batch_writer *writer = must_calloc(1, sizeof *writer);

    writer->records.domain = domain;
    if (format == BATCH_PACKED)
        writer->packed = packed_writer_new(false);
    return writer;
}

void batch_writer_free(struct batch_writer *writer)
{
    if (!writer)
        return;
    packed_writer_free(writer->packed);
    buffer_free(&writer->records.value);
    buffer_free(&writer->records.scratch);
    free(writer);
}

void batch_write(struct batch_writer *writer, const struct event *event, bool was_running)
{
    if (writer->packed)
        packed_write(writer->packed, event);
    else
        records_write(&writer->records, event, was_running);
}

void batch_write_bundle(struct batch_writer *writer, const struct event_bundle *bundle)
{
    packed_write_bundle(writer->packed, bundle);
}

size_t batch_size(const struct batch_writer *writer)
{
    return writer->packed ? packed_size(writer->packed) : writer->records.value.length;
}

pmValueBlock *batch_finish(struct batch_writer *writer, const struct batch_header *header)
{
    return writer->packed ? packed_finish(writer->packed, header)
                          : records_finish(&writer->records, header);
}

struct batch_reader *batch_reader_new(void)
{
    return must_calloc(1, sizeof(struct batch_reader));
}

void batch_reader_free(struct batch_reader *reader)
{
    if (!reader)
        return;
    packed_reader_free(reader->packed);
    buffer_free(&reader->records.name);
    buffer_free(&reader->records.fields);
    free(reader);
}

bool batch_open(struct batch_reader *reader, const pmValueBlock *value, struct batch_header *header,
                struct error *error)
{
    *header = (struct batch_header){0};
    reader->format = BATCH_RECORDS;
    reader->skips_fields = false;
    reader->records.records = 0;
    if (value->vlen < PM_VAL_HDR_SIZE)
        return error_set(error, "a batch of events is shorter than its own length");
    struct text bytes = {(const char *)value + PM_VAL_HDR_SIZE, value->vlen - PM_VAL_HDR_SIZE};

    if (value->vtype == PM_TYPE_HIGHRES_EVENT)
        return records_open(&reader->records, bytes, header, error);
    if (value->vtype != PM_TYPE_AGGREGATE)
        return error_set(error, "a value of type %d is not a batch of events", value->vtype);
    if (!reader->packed)
        reader->packed = packed_reader_new();
    reader->format = BATCH_PACKED;
    return packed_open(reader->packed, bytes, header, error);
}

void batch_skip_fields(struct batch_reader *reader)
{
    reader->skips_fields = true;
}

bool batch_peek_bundle(const struct batch_reader *reader, struct event_bundle *bundle)
{
    return reader->format == BATCH_PACKED && packed_peek_bundle(reader->packed, bundle);
}

void batch_skip_bundle(struct batch_reader *reader)
{
    packed_skip_bundle(reader->packed);
}

int batch_read_head(struct batch_reader *reader, struct event *event, struct error *error)
{
    return reader->format == BATCH_PACKED
               ? packed_read(reader->packed, reader->skips_fields, event, error)
               : records_read_head(&reader->records, event, error);
}

/* A packed event is written as its difference from another, so none can be passed over. */
bool batch_read_rest(struct batch_reader *reader, struct event *event, struct error *error)
{
    return reader->format == BATCH_PACKED ||
           records_read_rest(&reader->records, reader->skips_fields, event) ||
           error_set(error, "an event's fields are damaged");
}

int batch_read(struct batch_reader *reader, struct event *event, struct error *error)
{
    int got = batch_read_head(reader, event, error);

    return got > 0 && !batch_read_rest(reader, event, error) ? -1 : got;
}
