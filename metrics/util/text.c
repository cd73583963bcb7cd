#include "metrics/util/text.h"

#include <endian.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static const char hex_digits[] = "0123456789abcdef";

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ (hash >> 29);
}

uint64_t text_hash(struct text text)
{
    uint64_t hash = mix(1, text.length), word;
    size_t at = 0;

    for (; text.length - at >= sizeof word; at += sizeof word) {
        memcpy(&word, text.data + at, sizeof word);
        hash = mix(hash, le64toh(word));
    }
    for (word = 0; at < text.length; at++)
        word = word << 8 | (uint8_t)text.data[at];
    return mix(mix(hash, word), 0);
}

char *text_dup(struct text text)
{
    char *copy = must_calloc(text.length + 1, 1);

    if (text.length)
        memcpy(copy, text.data, text.length);
    return copy;
}

static bool is_continuation(char byte)
{
    return (byte & 0xc0) == 0x80;
}

static bool is_character(uint32_t code_point)
{
    return code_point <= 0x10ffff && (code_point < 0xd800 || code_point > 0xdfff);
}

struct text text_cut(struct text text, size_t limit)
{
    if (text.length <= limit)
        return text;
    for (int backed = 0; backed < 3 && limit > 0 && is_continuation(text.data[limit]); backed++)
        limit--;
    return (struct text){text.data, limit};
}

size_t text_decode_utf8(struct text text, uint32_t *code_point)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};

    if (text.length == 0)
        return 0;
    uint32_t value = (uint8_t)text.data[0];
    if (value < 0x80) {
        *code_point = value;
        return 1;
    }
    size_t length = value >= 0xf8   ? 0
                    : value >= 0xf0 ? 4
                    : value >= 0xe0 ? 3
                    : value >= 0xc0 ? 2
                                    : 0;
    if (length == 0 || length > text.length)
        return 0;
    value &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if (!is_continuation(text.data[i]))
            return 0;
        value = value << 6 | (text.data[i] & 0x3f);
    }
    if (value < smallest[length] || !is_character(value))
        return 0;
    *code_point = value;
    return length;
}

bool text_is_plain(struct text text)
{
    size_t at = 0;

    for (; text.length - at >= sizeof(uint64_t); at += sizeof(uint64_t))
        if (word_has_unprintable(word_at(text.data + at)))
            return false;
    for (; at < text.length; at++)
        if ((uint8_t)(text.data[at] - ' ') > '~' - ' ')
            return false;
    return true;
}

locale_t c_locale(void)
{
    /* glibc returns its built-in one, without allocating. */
    return newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

void buffer_grow(struct buffer *buffer, size_t extra)
{
    size_t needed = buffer->length + extra;

    if (buffer->data && needed <= buffer->capacity)
        return;
    buffer->capacity = needed > 2 * buffer->capacity + 64 ? needed : 2 * buffer->capacity + 64;
    buffer->data = must_realloc(buffer->data, buffer->capacity, 1);
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_format(struct buffer *buffer, const char *format, ...)
{
    for (size_t room = 64;;) {
        va_list arguments;

        va_start(arguments, format);
        int length = vsnprintf(buffer_reserve(buffer, room), room, format, arguments);
        va_end(arguments);
        if (length < 0)
            return;
        if ((size_t)length < room) {
            buffer->length += length;
            return;
        }
        room = (size_t)length + 1;
    }
}

void buffer_add_uint(struct buffer *buffer, uint64_t value)
{
    size_t length = 1;

    for (uint64_t limit = 10; length < 20 && value >= limit; limit *= 10)
        length++;
    char *digits = buffer_reserve(buffer, length);
    buffer->length += length;
    for (; length > 0; value /= 10)
        digits[--length] = (char)('0' + value % 10);
}

void buffer_add_int(struct buffer *buffer, int64_t value)
{
    if (value < 0)
        buffer_add_char(buffer, '-');
    buffer_add_uint(buffer, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

void buffer_add_hex(struct buffer *buffer, const void *data, size_t length)
{
    const uint8_t *bytes = data;
    char *out = buffer_reserve(buffer, 2 * length);

    for (size_t i = 0; i < length; i++) {
        *out++ = hex_digits[bytes[i] >> 4];
        *out++ = hex_digits[bytes[i] & 0xf];
    }
    buffer->length += 2 * length;
}

void buffer_add_code_point(struct buffer *buffer, uint32_t code_point)
{
    static const uint8_t leads[] = {0, 0, 0xc0, 0xe0, 0xf0};
    char bytes[4];

    if (!is_character(code_point))
        code_point = 0xfffd;
    size_t length = 1 + (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    for (size_t i = length - 1; i > 0; i--, code_point >>= 6)
        bytes[i] = (char)(0x80 | (code_point & 0x3f));
    bytes[0] = (char)(leads[length] | code_point);
    buffer_add(buffer, bytes, length);
}

static int hex_digit_value(char digit)
{
    const char *found = memchr(hex_digits, digit >= 'A' ? digit | 0x20 : digit, 16);

    return found ? (int)(found - hex_digits) : -1;
}

bool text_decode_hex(struct text digits, void *data, size_t length)
{
    uint8_t *bytes = data;

    if (digits.length != 2 * length)
        return false;
    for (size_t i = 0; i < length; i++) {
        int high = hex_digit_value(digits.data[2 * i]);
        int low = hex_digit_value(digits.data[2 * i + 1]);
        if (high < 0 || low < 0)
            return false;
        bytes[i] = (uint8_t)(high << 4 | low);
    }
    return true;
}

static void add_escaped(struct buffer *buffer, struct text text, bool controls_too)
{
    if (text_is_plain(text)) {
        buffer_add_text(buffer, text);
        return;
    }
    size_t copied = 0;
    for (size_t at = 0; at < text.length;) {
        uint32_t code_point;
        size_t length = text_decode_utf8(text_after(text, at), &code_point);
        if (length && !(controls_too && disturbs_terminal(code_point))) {
            at += length;
            continue;
        }
        /* The rest of a control character is malformed without this byte, so it follows. */
        buffer_add(buffer, text.data + copied, at - copied);
        buffer_add_text(buffer, TEXT("\\x"));
        buffer_add_hex(buffer, text.data + at, 1);
        copied = ++at;
    }
    buffer_add_text(buffer, text_after(text, copied));
}

void buffer_add_utf8(struct buffer *buffer, struct text text)
{
    add_escaped(buffer, text, false);
}

void buffer_add_printable(struct buffer *buffer, struct text text)
{
    add_escaped(buffer, text, true);
}

const char *buffer_string(struct buffer *buffer)
{
    *buffer_reserve(buffer, 1) = '\0';
    return buffer->data;
}

bool error_set(struct error *error, const char *format, ...)
{
    char message[sizeof error->message + 4]; /* room for all of the last character that fits */
    struct buffer printable = {0};
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    buffer_add_printable(&printable, text_of(message));
    struct text fitting = text_cut(buffer_text(&printable), sizeof error->message - 1);
    snprintf(error->message, sizeof error->message, "%.*s", TEXT_ARGS(fitting));
    buffer_free(&printable);
    return false;
}
