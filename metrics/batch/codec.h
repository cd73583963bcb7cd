/* What batch.c needs of each format. The contracts are those of batch.h. */
#pragma once

#include "metrics/batch/header.h"
#include "metrics/batch/bundle.h"

struct records_writer {
    int domain;
    struct buffer value;
    int32_t records;
    struct clock_tag clock;
    struct buffer scratch;
};

/* The parameters that take time to decode, as they are in the record. NULL for one that is not. */
struct record_texts {
    struct text name, source, trace, fields;
};

struct records_reader {
    struct text rest;
    int32_t records;
    struct clock_tag clock;
    struct record_texts texts;
    struct buffer name, fields;
};

void records_write(struct records_writer *writer, const struct event *event, bool was_running);
pmValueBlock *records_finish(struct records_writer *writer, const struct batch_header *header);
void records_write_for_chart(struct records_writer *writer, const struct event *event,
                             uint32_t flags, int64_t time, struct text parent_lane);
pmValueBlock *records_finish_for_chart(struct records_writer *writer);
bool records_open(struct records_reader *reader, struct text value, struct batch_header *header,
                  struct error *error);
int records_read_head(struct records_reader *reader, struct event *event, struct error *error);
bool records_read_rest(struct records_reader *reader, bool skips_fields, struct event *event);

void packed_write_bundle(struct packed_writer *writer, const struct event_bundle *bundle);
size_t packed_size(const struct packed_writer *writer);
pmValueBlock *packed_finish(struct packed_writer *writer, const struct batch_header *header);

bool packed_open(struct packed_reader *reader, struct text value, struct batch_header *header,
                 struct error *error);
bool packed_peek_bundle(const struct packed_reader *reader, struct event_bundle *bundle);
void packed_skip_bundle(struct packed_reader *reader);

/* Takes over a buffer that starts with PM_VAL_HDR_SIZE spare bytes. */
static inline pmValueBlock *value_block_from(struct buffer *buffer, int type)
{
    /* libpcp copies whole words, and pmValueBlock has room for one. */
    memset(buffer_reserve(buffer, sizeof(pmValueBlock)), 0, sizeof(pmValueBlock));
    pmValueBlock *value = (pmValueBlock *)buffer->data;

    value->vtype = type;
    value->vlen = buffer->length;
    *buffer = (struct buffer){0};
    return value;
}
