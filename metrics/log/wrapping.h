/* The lines in which a container's runtime wraps what a program writes. Private to metrics/log/. */
#pragma once

#include "metrics/log/timestamp.h"

/* A program's line, or a part of one. Its texts last until the next is unwrapped. */
struct wrapped_part {
    struct text text;
    bool has_more;  /* the stream's next part goes on with this line */
    uint8_t stream; /* its bit in a cursor's `delivered` */
    int64_t time;   /* 0 if the wrapping has none */
    struct text fields;
};

/* It starts as zeros, but for the settings of `times`. */
struct log_unwrapper {
    struct timestamp_reader times;
    struct buffer members, fields;
};

/* False if the line has none of the known wrappings. */
bool log_unwrap(struct log_unwrapper *unwrapper, struct text line, struct wrapped_part *part);

void log_unwrapper_clear(struct log_unwrapper *unwrapper);
