/*
 * Walks JSON text in place, one level at a time. A value is the text that spells it, and is checked
 * only when it is walked or converted, so all that precedes damage can be read.
 */
#pragma once

#include "metrics/util/text.h"

/* All zeros has met no fault. After the first, every walk ends. */
struct json_fault {
    const char *at;
    const char *cause;
};

/* Returns false. */
bool json_fail(struct json_fault *fault, struct text value, const char *cause);

enum json_container {
    JSON_SEQUENCE, /* values one after another, as in a file of JSON lines */
    JSON_ARRAY = '[',
    JSON_OBJECT = '{',
};

struct json_walk {
    struct text key; /* of the last member, with its quotes */
    struct text value;
    bool may_be_cut; /* the caller's: the closing bracket may be missing */

    struct json_fault *fault;
    struct text rest;
    enum json_container container;
};

/* A `value` that is empty or null has no members. */
struct json_walk json_walk(struct json_fault *fault, struct text value,
                           enum json_container container);
bool json_walk_next(struct json_walk *walk);

struct json_wanted {
    const char *key; /* in camelCase, which also finds snake_case */
    struct text *value;
};

/* Each is left empty if its key is missing or null. */
#define JSON_PICK(fault, object, ...) \
    json_pick(fault, object, (const struct json_wanted[]){__VA_ARGS__, {0}})
void json_pick(struct json_fault *fault, struct text object, const struct json_wanted *wanted);
struct text json_member(struct json_fault *fault, struct text object, const char *key);

/* Without its quotes, if it has any. Escapes stay. */
struct text json_unquote(struct text value);
/* A string, decoded into `scratch` if need be. Any other value stays as it is. */
struct text json_decode(struct json_fault *fault, struct text value, struct buffer *scratch);
/* A number, which may be in quotes, times `unit`. It is 0 if `value` is empty. */
int64_t json_scaled(struct json_fault *fault, struct text value, int64_t unit);
