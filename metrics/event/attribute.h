/*
 * An event's attributes by name: the built-in ones, its own fields, and members of nested fields.
 * Filters, grouping, dumps and exports all read them here, so a name means the same in each.
 */
#pragma once

#include "metrics/event/event.h"

/* The built-in ones are in the order in which they are printed. */
enum attribute_id {
    ATTRIBUTE_TYPE,
    ATTRIBUTE_HOST,
    ATTRIBUTE_SOURCE,
    ATTRIBUTE_NAME,
    ATTRIBUTE_LOST_COUNT,
    ATTRIBUTE_LOST_CAUSE,
    ATTRIBUTE_TIME,
    ATTRIBUTE_DURATION,
    ATTRIBUTE_BOUND,
    ATTRIBUTE_CLOCK,
    ATTRIBUTE_ID,
    ATTRIBUTE_PARENT,
    ATTRIBUTE_TRACE,
    ATTRIBUTE_PID,
    ATTRIBUTE_TID,
    ATTRIBUTE_UID,
    ATTRIBUTE_STATUS,
    ATTRIBUTE_STATE,
    ATTRIBUTE_FIELD, /* one of the event's own; every id below this one is built in */
};

enum attribute_type {
    ATTRIBUTE_IS_STRING,
    ATTRIBUTE_IS_NUMBER,
    ATTRIBUTE_IS_DURATION, /* a number of nanoseconds */
    ATTRIBUTE_IS_ANY,
};

struct attribute {
    enum attribute_id id;
    struct text path; /* of ATTRIBUTE_FIELD, without "fields."; borrowed */
};

/* "status" is built in, "fields.status" is the event's own field, and so is any other name.
 * After "fields." the path may be in quotes. */
struct attribute attribute_named(struct text name);

enum attribute_type attribute_type(enum attribute_id id);

/*
 * False if the event has no such value. For a built-in attribute, value->key is its key in JSON
 * and in exports, such as "duration_ns". The value points into the event, `host` or `scratch`,
 * which is overwritten.
 *
 * The path "http.status" is the field of that name or, failing that, a member of the field "http".
 */
bool attribute_read(struct attribute attribute, const struct event *event, struct text host,
                    struct field *value, struct buffer *scratch);

/* Adds a span's id as the 16 hexadecimal digits that stand for it everywhere. */
void buffer_add_span_id(struct buffer *buffer, uint64_t id);
/* Adds a value for people to read: a string as it is, an address in hexadecimal, and else JSON. */
void buffer_add_value(struct buffer *buffer, const struct field *value);
