/* A packed field is its type, the length of its key, the key, and the value: eight bytes for a
 * number, one for a boolean, and for text a 32-bit length and the bytes. */
#include "metrics/fields.h"

#include "metrics/json.h"

#include <math.h>

enum {
    PREFIX_SIZE = 2,
    NUMBER_SIZE = 8,
    LENGTH_SIZE = 4
};

/* Adds a field whose value is the `size` bytes at `value`. */
static inline void add_field(struct buffer *fields, enum field_type type, struct text key,
                             const void *value, size_t size)
{
    size_t start = fields->length;
    char *out = buffer_reserve(fields, PREFIX_SIZE + key.length + size);
    char seen = 0;

    /* Keys are short, and one loop beats a check and a memcpy(). */
    for (size_t i = 0; i < key.length; i++)
        seen |= out[PREFIX_SIZE + i] = key.data[i];
    size_t key_length = key.length;
    if ((seen & 0x80) || key_length > FIELD_KEY_MAX) {
        fields->length += PREFIX_SIZE;
        buffer_add_utf8(fields, key);
        key_length =
            text_cut(text_after(buffer_text(fields), start + PREFIX_SIZE), FIELD_KEY_MAX).length;
        fields->length = start;
        out = buffer_reserve(fields, PREFIX_SIZE + key_length + size);
    }
    out[0] = (char)type;
    out[1] = (char)key_length;
    memcpy(out + PREFIX_SIZE + key_length, value, size);
    fields->length += PREFIX_SIZE + key_length + size;
}

/* Adds a field whose text the caller adds next, and returns where that text starts. */
static size_t open_text(struct buffer *fields, enum field_type type, struct text key)
{
    add_field(fields, type, key, &(uint32_t){0}, LENGTH_SIZE);
    return fields->length;
}

static void close_text(struct buffer *fields, size_t start)
{
    uint32_t length = (uint32_t)(fields->length - start);

    memcpy(fields->data + start - LENGTH_SIZE, &length, LENGTH_SIZE);
}

static void add_clean_text(struct buffer *fields, enum field_type type, struct text key,
                           struct text value)
{
    size_t start = open_text(fields, type, key);

    buffer_add_text(fields, value);
    close_text(fields, start);
}

void fields_add_int(struct buffer *fields, struct text key, int64_t value)
{
    add_field(fields, FIELD_INT, key, &value, NUMBER_SIZE);
}

void fields_add_uint(struct buffer *fields, struct text key, uint64_t value)
{
    add_field(fields, value > INT64_MAX ? FIELD_UINT : FIELD_INT, key, &value, NUMBER_SIZE);
}

void fields_add_bool(struct buffer *fields, struct text key, bool value)
{
    add_field(fields, FIELD_BOOL, key, &(uint8_t){value}, 1);
}

void fields_add_string(struct buffer *fields, struct text key, struct text value)
{
    size_t start = open_text(fields, FIELD_STRING, key);

    buffer_add_utf8(fields, value);
    close_text(fields, start);
}

void fields_add_double(struct buffer *fields, struct text key, double value)
{
    if (isfinite(value))
        add_field(fields, FIELD_DOUBLE, key, &value, NUMBER_SIZE);
    else
        fields_add_string(fields, key, text_of(isnan(value) ? "nan" : value < 0 ? "-inf" : "inf"));
}

void fields_add_bytes(struct buffer *fields, struct text key, const void *data, size_t length)
{
    size_t start = open_text(fields, FIELD_STRING, key);

    buffer_add_hex(fields, data, length);
    close_text(fields, start);
}

void fields_add_json(struct buffer *fields, struct text key, struct text value)
{
    add_clean_text(fields, FIELD_JSON, key, value);
}

/* Whether a double holds every digit of `number`, which is valid JSON. */
static bool is_short_decimal(struct text number)
{
    return number.length <= 16 && memchr(number.data, '.', number.length) &&
           !memchr(number.data, 'e', number.length) && !memchr(number.data, 'E', number.length);
}

void fields_add_guessed(struct buffer *fields, struct text key, struct text value)
{
    struct field number = {.key = key};

    if (value.length > 0 && json_read_number(value, &number) == value.length &&
        (number.type != FIELD_DOUBLE || is_short_decimal(value)))
        fields_add(fields, &number);
    else
        fields_add_string(fields, key, value);
}

void fields_add(struct buffer *fields, const struct field *field)
{
    if (field->type == FIELD_STRING || field->type == FIELD_JSON)
        add_clean_text(fields, field->type, field->key, field->string);
    else if (field->type == FIELD_BOOL)
        fields_add_bool(fields, field->key, field->boolean);
    else
        add_field(fields, field->type, field->key, &field->integer, NUMBER_SIZE);
}

bool fields_next(struct text *rest, struct field *field)
{
    if (rest->length < PREFIX_SIZE)
        return false;
    size_t size = PREFIX_SIZE + (uint8_t)rest->data[1];
    if (size >= rest->length)
        return false;
    struct text value = text_after(*rest, size);
    uint32_t length;

    field->type = (uint8_t)rest->data[0];
    field->key = (struct text){rest->data + PREFIX_SIZE, size - PREFIX_SIZE};
    switch (field->type) {
    case FIELD_INT:
    case FIELD_UINT:
    case FIELD_DOUBLE:
        if (value.length < NUMBER_SIZE)
            return false;
        memcpy(&field->integer, value.data, NUMBER_SIZE);
        *rest = text_after(value, NUMBER_SIZE);
        return true;
    case FIELD_BOOL:
        field->boolean = value.data[0] != 0;
        *rest = text_after(value, 1);
        return true;
    case FIELD_STRING:
    case FIELD_JSON:
        if (value.length < LENGTH_SIZE)
            return false;
        memcpy(&length, value.data, LENGTH_SIZE);
        if (length > value.length - LENGTH_SIZE)
            return false;
        field->string = (struct text){value.data + LENGTH_SIZE, length};
        *rest = text_after(value, LENGTH_SIZE + (size_t)length);
        return true;
    }
    return false;
}

bool fields_find(struct text fields, struct text key, struct field *field)
{
    while (fields_next(&fields, field))
        if (text_equal(field->key, key))
            return true;
    return false;
}

void fields_merge(struct buffer *fields, struct text first, struct text second)
{
    struct field field, replacement;

    while (fields_next(&first, &field))
        if (!fields_find(second, field.key, &replacement))
            fields_add(fields, &field);
    buffer_add_text(fields, second);
}

static bool is_text(const struct field *field)
{
    return field->type == FIELD_STRING || field->type == FIELD_JSON;
}

/* The packed size of a field whose text is held to `longest` bytes. */
static size_t size_within(const struct field *field, size_t longest)
{
    size_t value =
        is_text(field) ? LENGTH_SIZE + min_size(field->string.length, longest) : NUMBER_SIZE;

    return PREFIX_SIZE + field->key.length + value;
}

/* The length to which text must be held for `all` to fit, or the least that is worth keeping. */
static size_t longest_that_fits(struct text all, size_t limit)
{
    size_t low = 32, high = limit;

    while (low < high) {
        size_t middle = high - (high - low) / 2, total = 0;
        struct field field;
        for (struct text rest = all; fields_next(&rest, &field);)
            total += size_within(&field, middle);
        if (total <= limit)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

void fields_cut(struct buffer *fields, struct text all, size_t limit)
{
    const struct field cut = {.key = TEXT("cut"), .type = FIELD_BOOL, .boolean = true};
    size_t room = limit - min_size(limit, size_within(&cut, 0));
    size_t longest = longest_that_fits(all, room);
    struct field field;

    while (fields_next(&all, &field) && size_within(&field, longest) <= room) {
        room -= size_within(&field, longest);
        if (is_text(&field) && field.string.length > longest) {
            field.type = FIELD_STRING;
            field.string = text_cut(field.string, longest);
        }
        if (!text_equal(field.key, cut.key))
            fields_add(fields, &field);
    }
    fields_add(fields, &cut);
}
