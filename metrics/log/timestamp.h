/* The times that log lines carry. A reader belongs to one thread. */
#pragma once

#include "metrics/event/fields.h"
#include "metrics/log/zone.h"

/* The last time that was read in full. In a busy log the next differs only in its seconds. */
struct last_minute {
    char bytes[64];
    size_t length; /* of the time; 0 if there is none */
    char next;     /* the byte after it, or NUL at the end of the text */
    size_t seconds_at, fraction_length, tail_at;
    int64_t start; /* of the minute */
    int64_t now;   /* the reader's, then */
};

struct timestamp_reader {
    const char *format;      /* see written_time.h; NULL for the well-known forms */
    const struct zone *zone; /* for times that name none */
    int64_t now;             /* supplies a missing year or date */
    int64_t previous;        /* the last line's time, or 0: settles the hour that autumn repeats */

    /* The zone's offsets for one local minute, which differ in that hour. Start with zeros. */
    bool cached;
    int64_t minute;
    int32_t early_offset, late_offset;

    struct last_minute last;
};

/* Reads the time that starts `text`, as ns since 1970. Returns its length, or 0 for none. */
size_t timestamp_read(struct timestamp_reader *reader, struct text text, int64_t *time);

/* The same for a string; a number counts from 1970, in the unit that its size suggests. */
bool timestamp_of_field(struct timestamp_reader *reader, const struct field *field, int64_t *time);
