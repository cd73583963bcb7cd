/* Numbers and lengths of time as people write them, whatever the locale. */
#pragma once

#include "metrics/util/text.h"

struct number {
    long double value; /* exact for every integer of 64 bits */
    bool is_integer;   /* it was written as one, and fits an int64_t or a uint64_t */
};

/* Takes a decimal, scientific or 0x number, with any sign, off the front of `rest`. False if there
 * is no finite one. */
bool number_parse(struct text *rest, struct number *number);

/* `text` is all of a number. False if it is too long, or beyond a double's range. */
bool number_read_double(struct text text, double *value);

#define TIME_UNITS "ns, us, ms, s, m, h or d"

/* The nanoseconds in a unit such as "ms" or "minutes", or 0. */
int64_t number_time_unit(struct text unit);

/* `number` times `unit`, rounded. False if that does not fit. */
bool number_scale(long double number, int64_t unit, int64_t *result);
