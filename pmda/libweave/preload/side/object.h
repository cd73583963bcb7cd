/*
 * Writes an event's fields as a JSON object. It allocates nothing and uses no locale, so a signal
 * handler may call it. What does not fit is left out, and the object then has cut=true.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    OBJECT_DEPTH_MAX = 16
};

struct object_writer {
    char *data;
    size_t length;
    bool is_cut;

    /* Private. */
    size_t size;
    size_t whole; /* the length up to which it lacks only `closers` */
    int depth, borrowed;
    char closers[OBJECT_DEPTH_MAX];
    char own[512];
};

/* Text in units of 1, 2 or 4 bytes, up to one that is 0. */
struct unit_text {
    const void *data; /* or NULL */
    uint8_t unit;
    bool is_big_endian;
};

struct wide_integer {
    uint64_t high, low;
};

struct wide_integer wide_load(const void *bytes, size_t size, bool is_big_endian);

void object_begin(struct object_writer *out);
/* `data` and `length` are then the result, until object_release(). */
void object_finish(struct object_writer *out);
void object_release(struct object_writer *out);

/* '{' or '['. */
void object_open(struct object_writer *out, char bracket);
void object_close(struct object_writer *out);
void object_key(struct object_writer *out, const char *key);

/* "null", "true" or "false". */
void object_word(struct object_writer *out, const char *word);
void object_text(struct object_writer *out, struct unit_text text);
/* One that needs more than 64 bits becomes a string of hexadecimal digits. */
void object_integer(struct object_writer *out, struct wide_integer value, bool is_signed);
/* From the bits of an IEEE 754 number of 2, 4, 8 or 16 bytes. */
void object_float(struct object_writer *out, struct wide_integer bits, size_t size);
