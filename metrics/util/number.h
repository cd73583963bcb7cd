/* Numbers and lengths of time as people write them, whatever the locale. */
#pragma once

#include "metrics/event/fields.h"

/*
 * Takes a decimal, scientific or 0x number, with any sign, off the front of `rest`. It becomes the
 * value of `number`: FIELD_INT, FIELD_UINT or FIELD_DOUBLE. False if there is no finite one.
 */
bool number_take(struct text *rest, struct field *number);

/* `text` is all of a number. False if it is too long, or beyond a double's range. */
bool number_read_double(struct text text, struct field *number);

/* Exact for every integer where long double has 64 bits of precision or more. */
long double number_value(const struct field *number);

#define TIME_UNITS "ns, us, ms, s, m, h or d"

/* The nanoseconds in a unit such as "ms" or "minutes", or 0. */
int64_t number_time_unit(struct text unit);

/* `number` times `unit`, rounded. False if that does not fit. */
bool number_scale(const struct field *number, int64_t unit, int64_t *result);
