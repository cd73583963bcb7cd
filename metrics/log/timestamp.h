/* The times that log lines carry. A reader belongs to one thread. */
#pragma once

#include "metrics/log/calendar.h"
#include "metrics/log/cursor.h"
#include "metrics/log/format.h"
#include "metrics/log/notices.h"

enum {
    /* How far a line may be behind the one before, and still be of the same year or day. */
    YEAR_SLACK = 35 * DAY_SECONDS,
    DAY_SLACK = 2 * HOUR_SECONDS,
    NAMED_ZONES_MAX = 8
};

/* The last time that was read in full. In a busy log the next differs only in its seconds. */
struct last_minute {
    char bytes[64];
    size_t length; /* of the time; 0 if there is none */
    char next;     /* the byte after it, or NUL at the end of the text */
    size_t seconds_at, fraction_length, tail_at;
    int64_t start; /* of the minute */
    const struct time_formats *formats;
    bool is_whole; /* nothing that follows can be part of it */
};

/* It starts as zeros, but for the first four. */
struct timestamp_reader {
    const struct log_format *format;
    struct log_cursor *cursor; /* of the file: the line before settles what a time leaves open */
    struct log_notices *notices;
    int64_t now;                 /* see log_parser_set_now() */
    bool ends_at_now;            /* a time in autumn's repeated hour that can be `now` is so */
    struct written_time written; /* the last that was read in full, as it was written */

    /* The zone's offsets for one local minute, which differ in that hour. */
    const struct zone *cached_zone;
    int64_t minute;
    int32_t early_offset, late_offset;

    struct {
        char *name;
        struct zone *zone; /* NULL if there is none of that name */
    } named_zones[NAMED_ZONES_MAX];
    size_t named_zone_count;

    unsigned defiant_lines; /* in a row, whose stamps seem to have a part that the file's lack */
    struct last_minute last;
};

void timestamp_reader_clear(struct timestamp_reader *reader);

/* Call it when `now` or the file changes. */
static inline void timestamp_reader_forget(struct timestamp_reader *reader)
{
    reader->last.length = 0;
}

/* Reads the time that starts `text`, as ns since 1970. Returns its length, or 0 for none. */
size_t timestamp_read(struct timestamp_reader *reader, const struct time_formats *formats,
                      struct text text, int64_t *time);

/* The same, but only for a time that differs from the last in nothing but its seconds. */
size_t timestamp_read_same_minute(struct timestamp_reader *reader,
                                  const struct time_formats *formats, struct text text,
                                  int64_t *time);

/* Whether `text` starts like the last time, but for its seconds and whatever follows. */
bool timestamp_starts_alike(const struct timestamp_reader *reader, struct text text);

/* As timestamp_read() for a number, which counts from 1970 in the unit that its size suggests. */
size_t timestamp_read_count(const struct timestamp_reader *reader, struct text text, int64_t *time);

/* Either of those for a field's value, in the log's own format or else in any of `formats`. */
bool timestamp_of_field(struct timestamp_reader *reader, const struct time_formats *formats,
                        const struct field *field, int64_t *time);

/* What a written time means after the cursor's last. False if it is none, or is ambiguous. */
bool timestamp_resolve(struct timestamp_reader *reader, struct written_time written, int64_t *time);

/* Whether `now` is in the second pass of an hour that the log's zone repeats. */
bool timestamp_is_in_repeated_hour(const struct timestamp_reader *reader);
