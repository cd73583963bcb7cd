/*
 * An event's own typed fields, packed into bytes.
 *
 * Values are normalised as they are added, so that packed fields and their JSON form convert to
 * each other exactly, and a filter gives one result on either side of the wire. Packed fields are
 * made only by the functions here; reading them checks bounds all the same.
 */
#pragma once

#include "metrics/util/text.h"

enum field_type {
    FIELD_INT,
    FIELD_UINT,   /* only above INT64_MAX */
    FIELD_DOUBLE, /* finite */
    FIELD_BOOL,
    FIELD_STRING, /* valid UTF-8; may hold NUL and control characters */
    FIELD_JSON,   /* null, an array, an object or a decimal such as 1.10, as compact JSON */
};

enum {
    FIELD_KEY_MAX = 255
};

struct field {
    struct text key;
    enum field_type type;
    union {
        int64_t integer;
        uint64_t unsigned_integer;
        double real;
        bool boolean;
        struct text string; /* FIELD_STRING and FIELD_JSON */
    };
};

/* Keys and strings may hold any bytes: see buffer_add_utf8(). Keys must differ from each other. */
void fields_add_int(struct buffer *fields, struct text key, int64_t value);
void fields_add_uint(struct buffer *fields, struct text key, uint64_t value);
void fields_add_bool(struct buffer *fields, struct text key, bool value);
void fields_add_string(struct buffer *fields, struct text key, struct text value);
/* Becomes the string "nan", "inf" or "-inf" where JSON has no such number. */
void fields_add_double(struct buffer *fields, struct text key, double value);
/* Becomes a string of hexadecimal digits. */
void fields_add_bytes(struct buffer *fields, struct text key, const void *data, size_t length);
/* A number where `value` is one written the usual way (so not 007 or 1e5), else a string. */
void fields_add_guessed(struct buffer *fields, struct text key, struct text value);
/* `value` must be null, an array or an object, as json.h writes them. */
void fields_add_json(struct buffer *fields, struct text key, struct text value);
/* Copies a field that fields_next() or fields_find() gave. */
void fields_add(struct buffer *fields, const struct field *field);

/* Reads the number that starts `json` into the type and value of `number`. Returns its length, or
 * 0 if there is none or it is beyond a double's range. */
size_t json_read_number(struct text json, struct field *number);

/* Makes a number that was read from `spelled` a FIELD_JSON if its last zero would be lost. */
void field_keep_spelling(struct field *number, struct text spelled);
/* Makes such a field a FIELD_DOUBLE again, and leaves any other alone. */
void field_drop_spelling(struct field *field);

/* number_parse(), into the type and value of `number`. */
bool field_take_number(struct text *rest, struct field *number);
/* The value of a field that is a number. */
long double field_number(const struct field *number);

bool fields_find(struct text fields, struct text key, struct field *field);

/* Adds `first`, less the keys that `second` has too, and then `second`. */
void fields_merge(struct buffer *fields, struct text first, struct text second);

/* Adds as much of `all` as fits in `limit` bytes, long strings shortened first, and cut=true. */
void fields_cut(struct buffer *fields, struct text all, size_t limit);

/* A packed field is its type, the length of its key, the key, and the value: eight bytes for a
 * number, one for a boolean, and for text a 32-bit length and the bytes. */
enum {
    FIELD_PREFIX_SIZE = 2,
    FIELD_NUMBER_SIZE = 8,
    FIELD_LENGTH_SIZE = 4
};

/* Copies `text`, and returns whether all of it is ASCII. */
static inline __attribute__((always_inline)) bool copy_ascii(char *to, struct text text)
{
    typedef uint64_t block __attribute__((vector_size(16)));
    if (text.length < sizeof(uint32_t)) {
        char seen = 0;
        for (size_t i = 0; i < text.length; i++)
            seen |= to[i] = text.data[i];
        return !(seen & 0x80);
    }
    if (text.length < sizeof(block)) {
        uint32_t seen, next;
        size_t last = text.length - sizeof seen;
        memcpy(to + last, memcpy(&seen, text.data + last, sizeof seen), sizeof seen);
        for (size_t at = 0; at < last; at += sizeof next, seen |= next)
            memcpy(to + at, memcpy(&next, text.data + at, sizeof next), sizeof next);
        return !(seen & EVERY_BYTE(0x80));
    }
    block seen, next;
    size_t last = text.length - sizeof seen;
    memcpy(to + last, memcpy(&seen, text.data + last, sizeof seen), sizeof seen);
    for (size_t at = 0; at < last; at += sizeof next, seen |= next)
        memcpy(to + at, memcpy(&next, text.data + at, sizeof next), sizeof next);
    return !((seen[0] | seen[1]) & EVERY_BYTE(0x80));
}

/* fields_add_string() for the usual case, and quickest with a constant key. Adds nothing, and
 * returns false, unless all is ASCII. */
static inline __attribute__((always_inline)) bool
fields_add_ascii(struct buffer *fields, struct text key, struct text value)
{
    size_t head = FIELD_PREFIX_SIZE + key.length + FIELD_LENGTH_SIZE;
    char *out = buffer_reserve(fields, head + value.length);

    out[0] = FIELD_STRING;
    out[1] = (char)key.length;
    memcpy(out + head - FIELD_LENGTH_SIZE, &(uint32_t){(uint32_t)value.length}, FIELD_LENGTH_SIZE);
    if (key.length > FIELD_KEY_MAX || !copy_ascii(out + FIELD_PREFIX_SIZE, key) ||
        !copy_ascii(out + head, value))
        return false;
    fields->length += head + value.length;
    return true;
}

/* Takes the first field off `rest`; false at the end. The field points into the packed bytes. */
static inline bool fields_next(struct text *rest, struct field *field)
{
    if (rest->length < FIELD_PREFIX_SIZE)
        return false;
    size_t size = FIELD_PREFIX_SIZE + (uint8_t)rest->data[1];
    if (size >= rest->length)
        return false;
    struct text value = text_after(*rest, size);
    uint32_t length;

    field->string = (struct text){0};
    field->type = (uint8_t)rest->data[0];
    field->key = (struct text){rest->data + FIELD_PREFIX_SIZE, size - FIELD_PREFIX_SIZE};
    switch (field->type) {
    case FIELD_INT:
    case FIELD_UINT:
    case FIELD_DOUBLE:
        if (value.length < FIELD_NUMBER_SIZE)
            return false;
        memcpy(&field->integer, value.data, FIELD_NUMBER_SIZE);
        *rest = text_after(value, FIELD_NUMBER_SIZE);
        return true;
    case FIELD_BOOL:
        field->boolean = value.data[0] != 0;
        *rest = text_after(value, 1);
        return true;
    case FIELD_STRING:
    case FIELD_JSON:
        if (value.length < FIELD_LENGTH_SIZE)
            return false;
        memcpy(&length, value.data, FIELD_LENGTH_SIZE);
        if (length > value.length - FIELD_LENGTH_SIZE)
            return false;
        field->string = (struct text){value.data + FIELD_LENGTH_SIZE, length};
        *rest = text_after(value, FIELD_LENGTH_SIZE + (size_t)length);
        return true;
    }
    return false;
}
