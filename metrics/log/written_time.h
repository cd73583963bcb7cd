/* Reads a time as it is written, and leaves its meaning to timestamp.c. */
#pragma once

#include "metrics/util/text.h"

struct written_time {
    int year, month, day; /* 0 where they are not written */
    int hour, minute, second, nanosecond;
    bool has_offset;
    int32_t offset;

    size_t length;
    const char *second_digits; /* two, or NULL */
    struct text fraction_digits;
};

bool written_time_check_format(const char *format, struct error *error);

/* From the start of `text`, in a format that was checked, or in any well-known one for NULL. */
bool written_time_read(struct text text, const char *format, struct written_time *time);

/* Whether a time that comes before `text` might go on in it, with AM, PM or a zone. */
bool written_time_may_go_on(struct text text);

/* A count with an optional fraction, which becomes `nanosecond`. Sets `length` too. */
bool written_time_read_count(struct text text, int64_t *count, struct written_time *time);
