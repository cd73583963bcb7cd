/* Formats the arguments that a printf-style marker copied. Free of I/O. */
#pragma once

#include "metrics/util/text.h"
#include "pmda/ring/format.h"

/* A field or an argument, as a record holds it. */
struct stored_value {
    enum ring_type type;
    union {
        int64_t integer;
        double real;
        struct text text;
    };
};

/* Any format and arguments are safe: what does not fit together is left as it is written. */
void message_format(struct buffer *message, struct text format,
                    const struct stored_value *arguments, size_t count);
