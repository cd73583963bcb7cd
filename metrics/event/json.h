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

/*
 * Objects and arrays are written straight to the buffer, whose last byte tells whether a comma is
 * due. So whoever empties the buffer or ends a line inside one adds that comma first.
 */
static inline void json_separate(struct buffer *json)
{
    char last = json->length ? json->data[json->length - 1] : '\n';

    if (last != '{' && last != '[' && last != ':' && last != ',' && last != '\n')
        buffer_add_char(json, ',');
}

/* Starts a member. `key` is one of ours, which needs no escapes; NULL starts an array's element. */
static inline __attribute__((always_inline)) struct buffer *json_key(struct buffer *json,
                                                                     const char *key)
{
    json_separate(json);
    if (key) {
        buffer_add_char(json, '"');
        buffer_add_text(json, text_of(key));
        buffer_add(json, "\":", 2);
    }
    return json;
}

/* Each adds a member, or an element. JSON_OPEN takes '{' or '[', and JSON_CLOSE the other end. */
#define JSON_OPEN(json, key, bracket) buffer_add_char(json_key(json, key), bracket)
#define JSON_CLOSE(json, bracket) buffer_add_char(json, bracket)
#define JSON_INT(json, key, value) buffer_add_int(json_key(json, key), value)
#define JSON_DOUBLE(json, key, value) json_add_double(json_key(json, key), value)
#define JSON_TEXT(json, key, text) json_add_string(json_key(json, key), text)
#define JSON_STRING(json, key, string) JSON_TEXT(json, key, text_of(string))
#define JSON_BOOL(json, key, truth) \
    buffer_add_text(json_key(json, key), (truth) ? TEXT("true") : TEXT("false"))
/* Adds a field as a member, whatever its key. */
void json_add_member(struct buffer *json, const struct field *field);

/* Adds the members of one object to `fields`; of a repeated key, the last. If `json` is anything
 * else it returns false and leaves `fields` as it was. */
bool json_to_fields(struct text json, struct buffer *fields);
/* Also adds to `replaced`, even if it fails, each member whose key came again. */
bool json_to_all_fields(struct text json, struct buffer *fields, struct buffer *replaced);
