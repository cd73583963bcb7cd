/*
 * A bundle: finished markers, packed so that they can be read alone. The agent packs a flood into
 * bundles as it arrives, and they go through its history and into packed blocks as they are.
 */
#pragma once

#include "metrics/event/event.h"

struct event_bundle {
    uint64_t count;
    int64_t start, end; /* the earliest and the latest of its events' */
    struct text body;
};

enum {
    REPEATED_FIELDS_MAX = 64
};

/* Points that are as the event before them, whose fields are all integers, but for their times and
 * values. The values of each are 64-bit words in a row, of any alignment. */
struct repeated_points {
    size_t count, field_count;
    int64_t *times;
    const char *values;
    size_t stride; /* from the values of one to those of the next */
};

struct packed_writer;
struct packed_reader;

struct packed_writer *packed_writer_new(bool is_for_bundles);
void packed_writer_free(struct packed_writer *writer);
void packed_write(struct packed_writer *writer, const struct event *event);

/* Only into a bundle. Writes those that are in the order of time and fit in a body of `limit`
 * bytes, and returns how many. */
size_t packed_write_repeats(struct packed_writer *writer, const struct repeated_points *repeats,
                            size_t limit);
/* What has been written since packed_reset(). */
const struct event_bundle *packed_bundle(const struct packed_writer *writer);
void packed_reset(struct packed_writer *writer);

struct packed_reader *packed_reader_new(void);
void packed_reader_free(struct packed_reader *reader);
/* The body must outlive the reading. */
void packed_open_bundle(struct packed_reader *reader, const struct event_bundle *bundle);
/* As batch_read(). */
int packed_read(struct packed_reader *reader, bool skips_fields, struct event *event,
                struct error *error);
