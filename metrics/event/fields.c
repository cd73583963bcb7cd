#include "metrics/event/fields.h"

#include "metrics/util/number.h"

#include <math.h>

/* Adds a field whose value is the `size` bytes at `value`. */
static inline void add_field(struct buffer *fields, enum field_type type, struct text key,
                             const void *value, size_t size)
{
    size_t start = fields->length;
    char *out = buffer_reserve(fields, FIELD_PREFIX_SIZE + key.length + size);
    char seen = 0;

    /* Keys are short, and one loop beats a check and a memcpy(). */
    for (size_t i = 0; i < key.length; i++)
        seen |= out[FIELD_PREFIX_SIZE + i] = key.data[i];
    size_t key_length = key.length;
    if ((seen & 0x80) || key_length > FIELD_KEY_MAX) {
        fields->length += FIELD_PREFIX_SIZE;
        buffer_add_utf8(fields, key);
        key_length =
            text_cut(text_after(buffer_text(fields), start + FIELD_PREFIX_SIZE), FIELD_KEY_MAX)
                .length;
        fields->length = start;
        out = buffer_reserve(fields, FIELD_PREFIX_SIZE + key_length + size);
    }
    out[0] = (char)type;
    out[1] = (char)key_length;
    memcpy(out + FIELD_PREFIX_SIZE + key_length, value, size);
    fields->length += FIELD_PREFIX_SIZE + key_length + size;
}

/* Adds a field whose text the caller adds next, and returns where that text starts. */
static size_t open_text(struct buffer *fields, enum field_type type, struct text key)
{
    add_field(fields, type, key, &(uint32_t){0}, FIELD_LENGTH_SIZE);
    return fields->length;
}

static void close_text(struct buffer *fields, size_t start)
{
    uint32_t length = (uint32_t)(fields->length - start);

    memcpy(fields->data + start - FIELD_LENGTH_SIZE, &length, FIELD_LENGTH_SIZE);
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
    add_field(fields, FIELD_INT, key, &value, FIELD_NUMBER_SIZE);
}

void fields_add_uint(struct buffer *fields, struct text key, uint64_t value)
{
    add_field(fields, value > INT64_MAX ? FIELD_UINT : FIELD_INT, key, &value, FIELD_NUMBER_SIZE);
}

void fields_add_bool(struct buffer *fields, struct text key, bool value)
{
    add_field(fields, FIELD_BOOL, key, &(uint8_t){value}, 1);
}

void fields_add_string(struct buffer *fields, struct text key, struct text value)
{
    if (fields_add_ascii(fields, key, value))
        return;
    size_t start = open_text(fields, FIELD_STRING, key);

    buffer_add_utf8(fields, value);
    close_text(fields, start);
}

void fields_add_double(struct buffer *fields, struct text key, double value)
{
    if (isfinite(value))
        add_field(fields, FIELD_DOUBLE, key, &value, FIELD_NUMBER_SIZE);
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

static inline size_t count_digits(struct text text, size_t at)
{
    size_t start = at;

    while (at < text.length && (uint8_t)(text.data[at] - '0') <= 9)
        at++;
    return at - start;
}

static bool has_at(struct text text, size_t at, char one, char other)
{
    return at < text.length && (text.data[at] == one || text.data[at] == other);
}

static bool read_integer(struct text digits, bool negative, struct field *number)
{
    uint64_t value = 0;

    for (size_t i = 0; i < digits.length; i++)
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, digits.data[i] - '0', &value))
            return false;
    if (negative && value > (uint64_t)INT64_MAX + 1)
        return false;
    number->type = !negative && value > INT64_MAX ? FIELD_UINT : FIELD_INT;
    number->unsigned_integer = negative ? -value : value;
    return true;
}

size_t json_read_number(struct text json, struct field *number)
{
    size_t sign = has_at(json, 0, '-', '-'), digits = count_digits(json, sign);
    size_t length = sign + digits;

    if (digits == 0 || (digits > 1 && json.data[sign] == '0'))
        return 0;
    if (has_at(json, length, '.', '.') && count_digits(json, length + 1))
        length += 1 + count_digits(json, length + 1);
    if (has_at(json, length, 'e', 'E')) {
        size_t exponent = length + 1 + has_at(json, length + 1, '+', '-');
        if (count_digits(json, exponent))
            length = exponent + count_digits(json, exponent);
    }
    if (length == sign + digits &&
        read_integer((struct text){json.data + sign, digits}, sign, number))
        return length;
    number->type = FIELD_DOUBLE;
    return number_read_double((struct text){json.data, length}, &number->real) ? length : 0;
}

bool field_take_number(struct text *rest, struct field *number)
{
    struct number parsed;

    if (!number_parse(rest, &parsed))
        return false;
    if (!parsed.is_integer)
        *number = (struct field){.type = FIELD_DOUBLE, .real = (double)parsed.value};
    else if (parsed.value > INT64_MAX)
        *number = (struct field){.type = FIELD_UINT, .unsigned_integer = (uint64_t)parsed.value};
    else
        *number = (struct field){.type = FIELD_INT, .integer = (int64_t)parsed.value};
    return true;
}

long double field_number(const struct field *number)
{
    return number->type == FIELD_INT    ? (long double)number->integer
           : number->type == FIELD_UINT ? (long double)number->unsigned_integer
                                        : number->real;
}

/* Whether a double holds every digit of `number`, which is valid JSON. */
static bool is_short_decimal(struct text number)
{
    return number.length <= 16 && memchr(number.data, '.', number.length) &&
           !memchr(number.data, 'e', number.length) && !memchr(number.data, 'E', number.length);
}

void field_keep_spelling(struct field *number, struct text spelled)
{
    const char *end = spelled.data + spelled.length;

    if (number->type != FIELD_DOUBLE || end[-1] != '0' || end[-2] == '.' ||
        !is_short_decimal(spelled))
        return;
    number->type = FIELD_JSON;
    number->string = spelled;
}

void field_drop_spelling(struct field *field)
{
    struct field number = {.key = field->key};

    if (field->type == FIELD_JSON && json_read_number(field->string, &number))
        *field = number;
}

void fields_add_guessed(struct buffer *fields, struct text key, struct text value)
{
    struct field number = {.key = key};

    if (value.length == 0 || json_read_number(value, &number) != value.length ||
        (number.type == FIELD_DOUBLE && !is_short_decimal(value))) {
        fields_add_string(fields, key, value);
        return;
    }
    field_keep_spelling(&number, value);
    fields_add(fields, &number);
}

void fields_add(struct buffer *fields, const struct field *field)
{
    if (field->type == FIELD_STRING || field->type == FIELD_JSON)
        add_clean_text(fields, field->type, field->key, field->string);
    else if (field->type == FIELD_BOOL)
        fields_add_bool(fields, field->key, field->boolean);
    else
        add_field(fields, field->type, field->key, &field->integer, FIELD_NUMBER_SIZE);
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
    size_t value = is_text(field) ? FIELD_LENGTH_SIZE + min_size(field->string.length, longest)
                                  : FIELD_NUMBER_SIZE;

    return FIELD_PREFIX_SIZE + field->key.length + value;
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
