#include "metrics/event/json.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* How many bytes at the start of `text` stand in a JSON string as they are. */
static inline size_t plain_run(struct text text)
{
    size_t at = 0;

    for (; text.length - at >= sizeof(uint64_t); at += sizeof(uint64_t)) {
        uint64_t word = word_at(text.data + at);
        if ((int)word_has_unprintable(word) | word_has_byte(word, '"') | word_has_byte(word, '\\'))
            break;
    }
    for (; at < text.length; at++) {
        char c = text.data[at];
        if ((uint8_t)(c - ' ') > '~' - ' ' || c == '"' || c == '\\')
            break;
    }
    return at;
}

/* Adds the first character of `text`, and returns its length. */
static size_t add_special(struct buffer *json, struct text text)
{
    static const char specials[] = "\"\\\n\r\t", letters[] = "\"\\nrt";
    const char *special = memchr(specials, text.data[0], sizeof specials - 1);
    uint32_t code_point;
    size_t length = text_decode_utf8(text, &code_point);

    if (special) {
        buffer_add(json, (char[]){'\\', letters[special - specials]}, 2);
    } else if (length == 0) {
        buffer_add_text(json, TEXT("\\\\x"));
        buffer_add_hex(json, text.data, 1);
    } else if (disturbs_terminal(code_point)) {
        buffer_format(json, "\\u%04x", code_point);
    } else {
        buffer_add(json, text.data, length);
    }
    return length ? length : 1;
}

void json_add_string(struct buffer *json, struct text text)
{
    buffer_add_char(json, '"');
    while (text.length > 0) {
        size_t length = plain_run(text);
        if (length > 0)
            buffer_add(json, text.data, length);
        else
            length = add_special(json, text);
        text = text_after(text, length);
    }
    buffer_add_char(json, '"');
}

/* Most doubles are measurements with a few decimals, which need no printf(). */
static bool add_short_decimal(struct buffer *json, double value)
{
    enum {
        DECIMALS = 6,
        SCALE = 1000000
    };
    double magnitude = fabs(value);

    if (magnitude >= 1e9)
        return false;
    uint64_t scaled = (uint64_t)llround(magnitude * SCALE);
    if ((double)scaled / SCALE != magnitude)
        return false;
    if (signbit(value))
        buffer_add_char(json, '-');
    buffer_add_uint(json, scaled / SCALE);
    buffer_add_uint(json, SCALE + scaled % SCALE);
    json->data[json->length - DECIMALS - 1] = '.';
    while (json->data[json->length - 1] == '0' && json->data[json->length - 2] != '.')
        json->length--;
    return true;
}

void json_add_double(struct buffer *json, double value)
{
    char digits[32];

    if (add_short_decimal(json, value))
        return;
    locale_t users = uselocale(c_locale());
    for (int precision = 15; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (strtod(digits, NULL) == value)
            break;
    }
    uselocale(users);
    buffer_add_text(json, text_of(digits));
    if (!strpbrk(digits, ".e"))
        buffer_add_text(json, TEXT(".0"));
}

void json_add_value(struct buffer *json, const struct field *field)
{
    switch (field->type) {
    case FIELD_INT:
        buffer_add_int(json, field->integer);
        break;
    case FIELD_UINT:
        buffer_add_uint(json, field->unsigned_integer);
        break;
    case FIELD_DOUBLE:
        json_add_double(json, field->real);
        break;
    case FIELD_BOOL:
        buffer_add_text(json, field->boolean ? TEXT("true") : TEXT("false"));
        break;
    case FIELD_STRING:
        json_add_string(json, field->string);
        break;
    case FIELD_JSON:
        buffer_add_text(json, field->string);
        break;
    }
}

static inline void add_key(struct buffer *json, struct text key)
{
    if (plain_run(key) < key.length) {
        json_add_string(json, key);
        buffer_add_char(json, ':');
        return;
    }
    char *out = buffer_reserve(json, key.length + 3);
    out[0] = '"';
    memcpy(copy_short(out + 1, key.data, key.length), "\":", 2);
    json->length += key.length + 3;
}

void json_add_member(struct buffer *json, const struct field *field)
{
    json_separate(json);
    add_key(json, field->key);
    json_add_value(json, field);
}

void json_add_fields(struct buffer *json, struct text fields)
{
    struct field field;
    char before = '{';

    for (; fields_next(&fields, &field); before = ',') {
        buffer_add_char(json, before);
        add_key(json, field.key);
        json_add_value(json, &field);
    }
    buffer_add_text(json, before == '{' ? TEXT("{}") : TEXT("}"));
}
