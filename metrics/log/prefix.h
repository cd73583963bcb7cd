/* What commonly comes before a line's message: a time and a level, in either order. */
#pragma once

#include "metrics/log/timestamp.h"

struct log_prefix {
    bool has_time;
    int64_t time;
    struct text level; /* a word of log_level_name(), "trace" or "fatal"; empty for none */
    struct text rest;  /* of the line */
};

/* It starts as zeros, but for the settings of `times`. */
struct log_prefix_reader {
    struct timestamp_reader times;

    /* The bytes after the last time, as far as they settled its level. Most lines have the same. */
    uint64_t level_word, level_mask;
    size_t level_end;
    struct text level;
};

void log_prefix_read(struct log_prefix_reader *reader, struct text line, struct log_prefix *prefix);

/* For a severity of syslog, from 0 to 7. */
struct text log_level_name(unsigned severity);
