#include "metrics/log/logfmt.h"

#include "metrics/log/ascii.h"

enum {
    COUNT_DIGITS_MAX = 18,
    PAIRS_MAX = 256 /* finding repeated keys takes time by the square */
};

static bool is_blank(char c)
{
    return (unsigned char)c <= ' ';
}

static struct text take_until(struct text *rest, size_t length)
{
    struct text taken = {rest->data, length};
    *rest = text_after(*rest, length);
    return taken;
}

static bool take(struct text *rest, char c)
{
    if (rest->length == 0 || rest->data[0] != c)
        return false;
    *rest = text_after(*rest, 1);
    return true;
}

static struct text take_key(struct text *rest)
{
    size_t length = 0;
    for (; length < rest->length; length++) {
        char c = rest->data[length];
        if (is_blank(c) || (c & 0x80) || c == '=' || c == '"' || c == '?' || c == '{')
            break;
    }
    return take_until(rest, length);
}

/* After the opening quote. An escape that is not known stays as it is. */
static bool take_quoted(struct text *rest, struct buffer *value)
{
    static const char letters[] = "\"\\nrt", meanings[] = "\"\\\n\r\t";
    value->length = 0;
    for (;;) {
        size_t run = 0;
        while (run < rest->length && rest->data[run] != '"' && rest->data[run] != '\\')
            run++;
        buffer_add_text(value, take_until(rest, run));
        if (!take(rest, '\\'))
            return take(rest, '"');
        const char *known = rest->length ? memchr(letters, rest->data[0], strlen(letters)) : NULL;
        buffer_add_char(value, known ? meanings[known - letters] : '\\');
        take_until(rest, known != NULL);
    }
}

/* An address such as 10.0.0.1 is ruled out here, since reading a fraction is slow. */
static bool may_be_plain_number(struct text value)
{
    if (value.length == 0 || !(is_digit(value.data[0]) || value.data[0] == '-'))
        return false;
    const char *point = memchr(value.data, '.', value.length),
               *last = value.data + value.length - 1;
    if (!point)
        return !text_equal(value, TEXT("-0"));
    return !memchr(point + 1, '.', (size_t)(last - point));
}

/* Most numbers in logs are small counts. */
static bool read_count(struct text value, int64_t *count)
{
    if (value.length == 0 || value.length > COUNT_DIGITS_MAX ||
        (value.data[0] == '0' && value.length > 1))
        return false;
    *count = 0;
    for (size_t i = 0; i < value.length; i++) {
        if (!is_digit(value.data[i]))
            return false;
        *count = *count * 10 + (value.data[i] - '0');
    }
    return true;
}

void log_add_value(struct buffer *fields, struct text key, struct text value)
{
    int64_t count;
    if (read_count(value, &count))
        fields_add_int(fields, key, count);
    else if (may_be_plain_number(value))
        fields_add_guessed(fields, key, value);
    else
        fields_add_string(fields, key, value);
}

static bool take_value(struct text *rest, struct text key, struct buffer *fields,
                       struct buffer *scratch)
{
    if (take(rest, '"')) {
        if (!take_quoted(rest, scratch))
            return false;
        fields_add_string(fields, key, buffer_text(scratch));
        return true;
    }
    size_t length = 0;
    while (length < rest->length && !is_blank(rest->data[length]))
        length++;
    struct text value = take_until(rest, length);
    if (text_equal(value, TEXT("true")) || text_equal(value, TEXT("false")))
        fields_add_bool(fields, key, value.data[0] == 't');
    else
        log_add_value(fields, key, value);
    return true;
}

static bool take_pairs(struct text rest, bool flags, struct buffer *fields, struct buffer *scratch)
{
    bool has_value = false;
    uint64_t seen = 0; /* a bit for each key so far */
    for (int count = 0; count <= PAIRS_MAX; count++) {
        while (rest.length > 0 && is_blank(rest.data[0]))
            take_until(&rest, 1);
        if (rest.length == 0)
            return has_value;

        struct text key = take_key(&rest);
        size_t length_before = fields->length;
        if (key.length == 0 || key.length > FIELD_KEY_MAX)
            return false;
        if (take(&rest, '=')) {
            has_value = true;
            if (!take_value(&rest, key, fields, scratch))
                return false;
        } else if (flags) {
            fields_add_bool(fields, key, true);
        } else {
            return false;
        }
        struct field earlier;
        uint64_t bit = UINT64_C(1) << (key.length * 5 + (size_t)key.data[key.length - 1]) % 64;
        if ((seen & bit) && fields_find((struct text){fields->data, length_before}, key, &earlier))
            fields->length = length_before;
        seen |= bit;
    }
    return false;
}

bool logfmt_to_fields(struct text line, bool flags, struct buffer *fields, struct buffer *scratch)
{
    if (take_pairs(line, flags, fields, scratch))
        return true;
    fields->length = 0;
    return false;
}
