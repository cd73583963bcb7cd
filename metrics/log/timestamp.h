/* The times that log lines carry. A reader belongs to one thread. */
#pragma once

#include "metrics/fields.h"
#include "metrics/log/zone.h"

struct timestamp_reader {
    const char *format;      /* as checked below; NULL for the well-known forms */
    const struct zone *zone; /* for times that name none */
    int64_t now;             /* supplies a missing year or date */
    int64_t previous;        /* the last line's time, or 0: settles the hour that autumn repeats */

    /* The zone's offsets for one local minute, which differ in that hour. Start with zeros. */
    bool cached;
    int64_t minute;
    int32_t early_offset, late_offset;

    /* How the last time in ISO 8601 began, up to its seconds, and what that meant. */
    char iso_minute[sizeof "2025-01-15T12:00:" - 1];
    int64_t iso_days;
    int iso_hour, iso_minutes;
};

bool timestamp_check_format(const char *format, struct error *error);

/* Takes a time off the front of `rest`, as ns since 1970. */
bool timestamp_take(struct timestamp_reader *reader, struct text *rest, int64_t *time);

/* The same for a string; a number counts from 1970, in the unit that its size suggests. */
bool timestamp_of_field(struct timestamp_reader *reader, const struct field *field, int64_t *time);
