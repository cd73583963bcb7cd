#include "pmda/libweave/preload/side/object.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

#define CUT_MARK ",\"cut\":true"

enum {
    END_ROOM = OBJECT_DEPTH_MAX + sizeof CUT_MARK,
    LARGE_SIZE = 15000, /* what a record can hold */
    LARGE_COUNT = 32,
};

/* For the few objects that a stack should not be asked to hold. */
static char large[LARGE_COUNT][LARGE_SIZE];
static atomic_bool is_borrowed[LARGE_COUNT];

static bool grow(struct object_writer *out)
{
    for (int i = 0; out->data == out->own && i < LARGE_COUNT; i++) {
        if (!atomic_exchange(&is_borrowed[i], true)) {
            out->data = memcpy(large[i], out->own, out->length);
            out->size = LARGE_SIZE;
            out->borrowed = i;
            return true;
        }
    }
    return false;
}

static void put(struct object_writer *out, char byte)
{
    if (out->is_cut || (out->length + END_ROOM == out->size && !grow(out)))
        out->is_cut = true;
    else
        out->data[out->length++] = byte;
}

static void put_word(struct object_writer *out, const char *word)
{
    while (*word)
        put(out, *word++);
}

static void put_digits(struct object_writer *out, uint64_t value, unsigned base, int least)
{
    char digits[sizeof "18446744073709551615"] = "", *at = digits + sizeof digits - 1;

    for (; value || least > 0; value /= base, least--)
        *--at = "0123456789abcdef"[value % base];
    put_word(out, at);
}

static void separate(struct object_writer *out)
{
    if (out->length && !strchr("{[:", out->data[out->length - 1]))
        put(out, ',');
}

static void keep(struct object_writer *out)
{
    if (!out->is_cut)
        out->whole = out->length;
}

void object_open(struct object_writer *out, char bracket)
{
    out->is_cut |= out->depth == OBJECT_DEPTH_MAX;
    separate(out);
    put(out, bracket);
    keep(out);
    if (!out->is_cut)
        out->closers[out->depth++] = (char)(bracket == '{' ? '}' : bracket == '[' ? ']' : '"');
}

void object_close(struct object_writer *out)
{
    put(out, out->closers[out->depth - 1]);
    keep(out);
    out->depth -= !out->is_cut;
}

void object_begin(struct object_writer *out)
{
    out->data = out->own;
    out->size = sizeof out->own;
    out->length = out->depth = 0;
    out->is_cut = false;
    object_open(out, '{');
}

void object_finish(struct object_writer *out)
{
    char *end = out->data + out->whole;

    while (out->depth > 1)
        *end++ = out->closers[--out->depth];
    if (out->is_cut)
        end = stpcpy(end, &CUT_MARK[out->whole == 1]);
    *end++ = '}';
    out->length = end - out->data;
}

void object_release(struct object_writer *out)
{
    if (out->data != out->own)
        is_borrowed[out->borrowed] = false;
}

struct wide_integer wide_load(const void *bytes, size_t size, bool is_big_endian)
{
    struct wide_integer value = {0};

    for (size_t i = 0; i < size; i++) {
        uint8_t byte = ((const uint8_t *)bytes)[is_big_endian ? i : size - 1 - i];
        value = (struct wide_integer){value.high << 8 | value.low >> 56, value.low << 8 | byte};
    }
    return value;
}

static void put_escape(struct object_writer *out, uint32_t code)
{
    put_word(out, "\\u");
    put_digits(out, code, 16, 4);
}

static void put_unit(struct object_writer *out, uint32_t code, bool is_byte)
{
    if (code >= ' ' && code != '"' && code != '\\' && (is_byte || code < 0x80)) {
        put(out, (char)code);
    } else if (code >= 0x10000 && code < 0x110000) {
        put_escape(out, 0xd800 + ((code - 0x10000) >> 10));
        put_escape(out, 0xdc00 + (code & 0x3ff));
    } else {
        put_escape(out, code < 0x10000 ? code : 0xfffd);
    }
}

void object_key(struct object_writer *out, const char *key)
{
    separate(out);
    put(out, '"');
    for (; key && *key; key++)
        put_unit(out, (uint8_t)*key, true);
    put_word(out, "\":");
}

void object_word(struct object_writer *out, const char *word)
{
    separate(out);
    put_word(out, word);
    keep(out);
}

void object_text(struct object_writer *out, struct unit_text text)
{
    uint32_t code;

    if (!text.data) {
        object_word(out, "null");
        return;
    }
    object_open(out, '"');
    for (const char *at = text.data;
         !out->is_cut && (code = wide_load(at, text.unit, text.is_big_endian).low);
         at += text.unit) {
        put_unit(out, code, text.unit == 1);
        keep(out);
    }
    object_close(out);
}

void object_integer(struct object_writer *out, struct wide_integer value, bool is_signed)
{
    bool is_negative = is_signed && value.high >> 63;

    if (is_negative)
        value = (struct wide_integer){~value.high + (value.low == 0), -value.low};
    bool is_wide = value.high || (is_negative && value.low > UINT64_C(1) << 63);

    separate(out);
    put_word(out, is_wide ? "\"" : "");
    put_word(out, is_negative ? "-" : "");
    put_word(out, is_wide ? "0x" : "");
    put_digits(out, value.high, 16, 0);
    put_digits(out, value.low, is_wide ? 16 : 10, value.high ? 16 : 1);
    put_word(out, is_wide ? "\"" : "");
    keep(out);
}

/* 19 digits, whose error in a long double is too small to give another double. */
static void put_magnitude(struct object_writer *out, double magnitude)
{
    static const long double powers[] = {1e1L,  1e2L,  1e4L,   1e8L,  1e16L,
                                         1e32L, 1e64L, 1e128L, 1e256L};
    long double value = magnitude;
    int exponent = -18;

    for (int i = sizeof powers / sizeof *powers - 1; i >= 0; i--) {
        if (value >= powers[i]) {
            value /= powers[i];
            exponent += 1 << i;
        } else if (value * powers[i] < 10) {
            value *= powers[i];
            exponent -= 1 << i;
        }
    }
    put_digits(out, (uint64_t)(value * 1e18L + 0.5L), 10, 1);
    put_word(out, exponent < 0 ? "e-" : "e");
    put_digits(out, exponent < 0 ? -exponent : exponent, 10, 1);
}

void object_float(struct object_writer *out, struct wide_integer bits, size_t size)
{
    int width = size == 2 ? 5 : size == 4 ? 8 : size == 8 ? 11 : 15; /* of the exponent */
    uint64_t top = size == 16 ? bits.high : bits.low << (64 - 8 * size);
    uint64_t fraction = top << (width + 1) | (size == 16 ? bits.low >> (63 - width) : 0);
    int exponent = (int)(top << 1 >> (64 - width)), bias = (1 << (width - 1)) - 1;
    double magnitude =
        ldexp((exponent != 0) + ldexp((double)fraction, -64), (exponent ?: 1) - bias);

    if (exponent == 2 * bias + 1 || isinf(magnitude)) {
        object_word(out, exponent == 2 * bias + 1 && fraction ? "\"nan\""
                         : top >> 63                          ? "\"-inf\""
                                                              : "\"inf\"");
        return;
    }
    separate(out);
    put_word(out, top >> 63 ? "-" : "");
    put_magnitude(out, magnitude);
    keep(out);
}
