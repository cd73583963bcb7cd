#include "client/import/json/walk.h"

#include "metrics/event/json.h"
#include "metrics/util/number.h"

#include <ctype.h>

bool json_fail(struct json_fault *fault, struct text value, const char *cause)
{
    if (!fault->cause)
        *fault = (struct json_fault){value.data, cause};
    return false;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

/* Returns whether anything is left. */
static bool skip_blanks(struct text *rest)
{
    while (rest->length > 0 && is_blank(rest->data[0]))
        *rest = text_after(*rest, 1);
    return rest->length > 0;
}

static bool take(struct text *rest, char expected)
{
    if (!skip_blanks(rest) || rest->data[0] != expected)
        return false;
    *rest = text_after(*rest, 1);
    return true;
}

/* `at` is at the opening quote. */
static const char *string_end(const char *at, const char *end)
{
    for (at++; at < end; at++) {
        if (*at == '"')
            return at + 1;
        at += *at == '\\' && at + 1 < end;
    }
    return end;
}

/* One that never ends takes all that is left. */
static struct text take_value(struct text *rest)
{
    skip_blanks(rest);
    const char *at = rest->data, *end = at + rest->length;

    if (at < end && *at != '"' && *at != '{' && *at != '[') {
        while (at < end && *at != ',' && *at != '}' && *at != ']' && !is_blank(*at))
            at++;
    } else {
        for (size_t depth = 0; at < end;) {
            depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
            at = *at == '"' ? string_end(at, end) : at + 1;
            if (depth == 0)
                break;
        }
    }
    struct text value = {rest->data, at - rest->data};
    *rest = text_after(*rest, value.length);
    return value;
}

struct json_walk json_walk(struct json_fault *fault, struct text value,
                           enum json_container container)
{
    struct json_walk walk = {.fault = fault, .rest = value, .container = container};

    if (value.length == 0 || text_equal(value, TEXT("null")))
        return (struct json_walk){.fault = fault};
    if (container != JSON_SEQUENCE && !take(&walk.rest, (char)container))
        json_fail(fault, value,
                  container == JSON_OBJECT ? "an object should be here"
                                           : "an array should be here");
    return walk;
}

static bool fail_walk(const struct json_walk *walk)
{
    if (walk->rest.length == 0 && walk->may_be_cut)
        return false;
    return json_fail(walk->fault, walk->rest,
                     walk->rest.length ? "this is not valid JSON" : "the JSON is cut short");
}

bool json_walk_next(struct json_walk *walk)
{
    struct text *rest = &walk->rest;

    if (walk->fault->cause || (walk->container == JSON_SEQUENCE && !skip_blanks(rest)))
        return false;
    if (walk->container != JSON_SEQUENCE) {
        bool is_separate = walk->value.length == 0 || take(rest, ',');
        if (take(rest, walk->container == JSON_OBJECT ? '}' : ']'))
            return false;
        if (!is_separate)
            return fail_walk(walk);
    }
    if (walk->container == JSON_OBJECT) {
        walk->key = take_value(rest);
        if (!text_starts_with(walk->key, TEXT("\"")) || !take(rest, ':'))
            return fail_walk(walk);
    }
    walk->value = take_value(rest);
    return walk->value.length > 0 || fail_walk(walk);
}

static bool is_key(struct text key, const char *wanted)
{
    for (size_t i = 0; i < key.length; i++, wanted++) {
        bool is_snake = key.data[i] == '_' && isupper((uint8_t)*wanted) && i + 1 < key.length;
        i += is_snake;
        if (!*wanted || key.data[i] != (is_snake ? *wanted - 'A' + 'a' : *wanted))
            return false;
    }
    return !*wanted;
}

void json_pick(struct json_fault *fault, struct text object, const struct json_wanted *wanted)
{
    for (const struct json_wanted *one = wanted; one->key; one++)
        *one->value = (struct text){object.data, 0};
    for (struct json_walk walk = json_walk(fault, object, JSON_OBJECT); json_walk_next(&walk);) {
        const struct json_wanted *one = wanted;
        while (one->key && !is_key(json_unquote(walk.key), one->key))
            one++;
        if (one->key && !text_equal(walk.value, TEXT("null")))
            *one->value = walk.value;
    }
}

struct text json_member(struct json_fault *fault, struct text object, const char *key)
{
    struct text value;

    JSON_PICK(fault, object, {key, &value});
    return value;
}

struct text json_unquote(struct text value)
{
    return value.length >= 2 && value.data[0] == '"'
               ? (struct text){value.data + 1, value.length - 2}
               : value;
}

struct text json_decode(struct json_fault *fault, struct text value, struct buffer *scratch)
{
    struct buffer object = {0};
    struct field field = {0};

    if (!text_starts_with(value, TEXT("\"")) || !memchr(value.data, '\\', value.length))
        return json_unquote(value);
    buffer_add_text(&object, TEXT("{\"\":"));
    buffer_add_text(&object, value);
    buffer_add_char(&object, '}');
    scratch->length = 0;
    if (!json_to_fields(buffer_text(&object), scratch) ||
        !fields_find(buffer_text(scratch), TEXT(""), &field))
        json_fail(fault, value, "this string is not valid JSON");
    buffer_free(&object);
    return field.string;
}

int64_t json_scaled(struct json_fault *fault, struct text value, int64_t unit)
{
    struct text digits = json_unquote(value);
    struct number number;
    int64_t result = 0;

    if (value.length > 0 && (!number_parse(&digits, &number) || digits.length > 0 ||
                             !number_scale(number.value, unit, &result)))
        json_fail(fault, value, "this is no number, or is too large");
    return result;
}
