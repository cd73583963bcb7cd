/*
 * The conversions of a printf format. A producer reads them to copy the arguments, and the agent
 * to format the copies. Safe in signal handlers.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum argument_type {
    ARGUMENT_NONE, /* %% */
    ARGUMENT_INT,
    ARGUMENT_LONG,
    ARGUMENT_LONG_LONG,
    ARGUMENT_DOUBLE,
    ARGUMENT_POINTER,
    ARGUMENT_STRING,
    ARGUMENT_ERRNO,      /* %m */
    ARGUMENT_UNSUPPORTED /* numbered, wide, long double, %n or malformed */
};

enum {
    AMOUNT_NONE = -1,
    AMOUNT_FROM_ARGUMENT = -2,
};

struct conversion {
    const char *start, *end; /* from the '%' to past the letter */
    const char *flags;
    size_t flag_count;
    int width, precision; /* or AMOUNT_NONE, or AMOUNT_FROM_ARGUMENT */
    int shorts;           /* how many 'h' */
    char letter;
    enum argument_type type;
};

/* Finds the first conversion from `format` up to `end`. */
bool conversion_find(const char *format, const char *end, struct conversion *conversion);
