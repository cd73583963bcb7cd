/* Borrowed text with a length, a buffer that owns its bytes and grows, and errors for people. */
#pragma once

#include "metrics/util/base.h"

#include <locale.h>
#include <string.h>

/* Not NUL-terminated; print it with "%.*s" and TEXT_ARGS. */
struct text {
    const char *data;
    size_t length;
};

#define TEXT(literal) ((struct text){"" literal, sizeof(literal) - 1})
#define TEXT_ARGS(text) (int)(text).length, (text).length ? (text).data : ""

static inline struct text text_of(const char *string)
{
    return (struct text){string, strlen(string)};
}

static inline bool text_equal(struct text a, struct text b)
{
    size_t length = a.length;

    if (length != b.length)
        return false;
    /* Names and keys are too short to be worth a call. */
    if (length > 16)
        return memcmp(a.data, b.data, length) == 0;
    for (size_t i = 0; i < length; i++)
        if (a.data[i] != b.data[i])
            return false;
    return true;
}

static inline bool text_starts_with(struct text text, struct text prefix)
{
    return text.length >= prefix.length &&
           text_equal((struct text){text.data, prefix.length}, prefix);
}

/* `text` without its first `count` bytes. */
static inline struct text text_after(struct text text, size_t count)
{
    return (struct text){text.data + count, text.length - count};
}

/* The same in every process and release, so it may be stored. */
uint64_t text_hash(struct text text);

/* A NUL-terminated copy, for the caller to free. */
char *text_dup(struct text text);

/* At most `limit` bytes of `text`, not splitting a UTF-8 character. */
struct text text_cut(struct text text, size_t limit);

/* The length of the UTF-8 character that starts `text`, or 0 if it is malformed. */
size_t text_decode_utf8(struct text text, uint32_t *code_point);

/* Reads exactly `length` bytes from their hexadecimal digits, in either case. */
bool text_decode_hex(struct text digits, void *data, size_t length);

/* Up to eight bytes as one unsigned number. */
static inline uint64_t text_as_integer(struct text bytes, bool is_big_endian)
{
    uint64_t value = 0;

    for (size_t i = 0; i < bytes.length; i++)
        value = value << 8 | (uint8_t)bytes.data[is_big_endian ? i : bytes.length - 1 - i];
    return value;
}

static inline bool is_control_character(uint32_t code_point)
{
    return code_point < 0x20 || (code_point >= 0x7f && code_point < 0xa0);
}

/* Overrides and isolates would show the rest of the line in another order. */
static inline bool disturbs_terminal(uint32_t code_point)
{
    return is_control_character(code_point) || (code_point >= 0x202a && code_point <= 0x202e) ||
           (code_point >= 0x2066 && code_point <= 0x2069);
}

/* Whether every byte is ASCII from space to tilde. */
bool text_is_plain(struct text text);

/* For numbers that must read and print alike in every user's locale. */
locale_t c_locale(void);

/* For testing eight bytes at a time. */
#define EVERY_BYTE(byte) (UINT64_C(0x0101010101010101) * (uint8_t)(byte))

static inline uint64_t word_at(const char *data)
{
    uint64_t word;

    memcpy(&word, data, sizeof word);
    return word;
}

static inline bool word_has_unprintable(uint64_t word)
{
    return ((word - EVERY_BYTE(' ')) | (word + EVERY_BYTE(1)) | word) & EVERY_BYTE(0x80);
}

static inline bool word_has_byte(uint64_t word, char byte)
{
    word ^= EVERY_BYTE(byte);
    return (word - EVERY_BYTE(1)) & ~word & EVERY_BYTE(0x80);
}

/* mempcpy() for names, keys and numbers, which are too short to be worth a call. `from` may be
 * NULL if `length` is 0. */
static inline char *copy_short(char *to, const void *from, size_t length)
{
    const char *bytes = from;

    if (length > 16) {
        memcpy(to, bytes, length);
    } else if (length >= 8) {
        memcpy(to, bytes, 8);
        memcpy(to + length - 8, bytes + length - 8, 8);
    } else if (length >= 4) {
        memcpy(to, bytes, 4);
        memcpy(to + length - 4, bytes + length - 4, 4);
    } else if (length > 0) {
        to[0] = bytes[0];
        to[length / 2] = bytes[length / 2];
        to[length - 1] = bytes[length - 1];
    }
    return to + length;
}

/* All zeros is an empty buffer. */
struct buffer {
    char *data;
    size_t length, capacity;
};

void buffer_grow(struct buffer *buffer, size_t extra);
void buffer_free(struct buffer *buffer);

/* Makes room for `extra` more bytes and returns where they go; the caller adds to `length`. */
static inline char *buffer_reserve(struct buffer *buffer, size_t extra)
{
    if (!buffer->data || buffer->capacity - buffer->length < extra)
        buffer_grow(buffer, extra);
    return buffer->data + buffer->length;
}

static inline void buffer_add(struct buffer *buffer, const void *data, size_t length)
{
    if (length == 0)
        return;
    memcpy(buffer_reserve(buffer, length), data, length);
    buffer->length += length;
}

static inline void buffer_add_char(struct buffer *buffer, char c)
{
    buffer_add(buffer, &c, 1);
}

static inline void buffer_add_text(struct buffer *buffer, struct text text)
{
    copy_short(buffer_reserve(buffer, text.length), text.data, text.length);
    buffer->length += text.length;
}

static inline struct text buffer_text(const struct buffer *buffer)
{
    return (struct text){buffer->data, buffer->length};
}

void buffer_format(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_add_int(struct buffer *buffer, int64_t value);
void buffer_add_uint(struct buffer *buffer, uint64_t value);
void buffer_add_hex(struct buffer *buffer, const void *data, size_t length);
/* As UTF-8; what is no character becomes U+FFFD. */
void buffer_add_code_point(struct buffer *buffer, uint32_t code_point);

/* Adds `text` as valid UTF-8: each byte of a malformed character is spelled \xNN. */
void buffer_add_utf8(struct buffer *buffer, struct text text);

/* As buffer_add_utf8(), with control characters spelled out too: safe on a terminal. */
void buffer_add_printable(struct buffer *buffer, struct text text);

/* The contents with a NUL after them, valid until the buffer changes. */
const char *buffer_string(struct buffer *buffer);

/* One line that names the cause, with no final newline. */
struct error {
    char message[512];
};

/* Returns false, for `return error_set(...)`. Control characters are escaped. The arguments may
 * point into `error`, to add context to an earlier message. */
bool error_set(struct error *error, const char *format, ...) PRINTF_LIKE(2);
