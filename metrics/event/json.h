/* Packed fields to and from compact JSON, without building a tree: this is on the hot path. */
#pragma once

#include "metrics/event/fields.h"

/* Adds any bytes as a quoted string that is valid JSON and harmless on a terminal. */
void json_add_string(struct buffer *json, struct text text);
/* `value` must be finite. The result reads back as the same double, and never as an integer. */
void json_add_double(struct buffer *json, double value);
void json_add_value(struct buffer *json, const struct field *field);
/* Adds an object. */
void json_add_fields(struct buffer *json, struct text fields);

/* Adds the members of one object to `fields`; of a repeated key, the last. If `json` is anything
 * else it returns false and leaves `fields` as it was. */
bool json_to_fields(struct text json, struct buffer *fields);

/* Reads the number that starts `json` into the type and value of `number`. Returns its length, or
 * 0 if there is none or it is beyond a double's range. */
size_t json_read_number(struct text json, struct field *number);
