/* Reads a time as it is written, and leaves its meaning to timestamp.c. */
#pragma once

#include "metrics/log/time_parts.h"

/* Formats as weave-log(5) has them. All zeros is none. */
struct time_formats {
    char **items;
    size_t count, capacity;
    bool may_start_otherwise; /* than with a digit or a name; most lines can be spared a trial */
};

bool time_formats_add(struct time_formats *formats, const char *format, struct error *error);
void time_formats_clear(struct time_formats *formats);

/* Adds to `words`, a table of struct time_word. The first meaning of a word stays. */
void time_words_add_name(struct table *words, struct text name, int month_or_0);

/* From the start of `text`, in the first of `formats` that fits. A weekday may come first. */
bool written_time_read(struct text text, const struct time_formats *formats,
                       const struct table *words, struct stamp_habit habit,
                       struct written_time *time);

/* Gives an unordered date that order. False if it is no date then. */
bool written_time_order(struct written_time *time, enum date_order order);

/* A count with an optional fraction, which becomes `nanosecond`. Sets `length` too. */
bool written_time_read_count(struct text text, int64_t *count, struct written_time *time);
