/* What comes before a line's message: a time, a level, and the other parts of a known format. */
#pragma once

#include "metrics/log/timestamp.h"

enum {
    TIME_SEARCH_MAX = 160 /* how far into a line a time may start */
};

struct log_prefix {
    bool has_time;
    bool is_stamp; /* that time could not be part of the line's data */
    enum level level;
    int64_t time;
    struct text rest; /* of the line, which may be JSON or logfmt */

    /* NULL, or what matched. The pattern has its groups until the next line. */
    const struct known_format *format;
    const struct known_pattern *pattern;
};

/* The bytes after a time, as far as they settled its level. Most lines have the same few. */
struct seen_level {
    uint64_t word, mask;
    uint32_t end;
    enum level level;
};

/* It starts as zeros, but for the settings of `times`. */
struct log_prefix_reader {
    struct timestamp_reader times;
    struct seen_level seen_levels[16];
};

/* Notes in the cursor which format the line has, but not its time. */
void log_prefix_read(struct log_prefix_reader *reader, struct text line, struct log_prefix *prefix);

/* A match that is abandoned counts as none, and gets a notice. */
bool log_matches(struct log_notices *notices, struct regex *regex, struct text subject);

/* The time in a line at a `column` as struct log_cursor has it. Returns where it ends, or 0. */
size_t log_time_at(struct timestamp_reader *times, struct text line, unsigned column,
                   int64_t *time);
