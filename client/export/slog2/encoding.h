/* SLOG2's numbers and strings, which are those of Java's DataOutput. */
#pragma once

#include "metrics/util/text.h"

#include <endian.h>

/* The lowest `size` bytes of `value`. */
static inline void slog2_add_integer(struct buffer *out, size_t size, int64_t value)
{
    uint64_t big = htobe64((uint64_t)value);

    buffer_add(out, (const char *)&big + sizeof big - size, size);
}

static inline void slog2_add_seconds(struct buffer *out, double nanoseconds)
{
    double seconds = nanoseconds / SECOND;

    slog2_add_integer(out, sizeof seconds, (int64_t)word_at((const char *)&seconds));
}

static inline void slog2_add_ratio(struct buffer *out, double part, double whole)
{
    float ratio = whole > 0 ? (float)(part / whole) : 0;
    int32_t bits;

    memcpy(&bits, &ratio, sizeof bits);
    slog2_add_integer(out, sizeof bits, bits);
}

static inline void slog2_add_string(struct buffer *out, struct text text)
{
    text = text_cut(text, INT16_MAX);
    slog2_add_integer(out, 2, (int64_t)text.length);
    buffer_add_text(out, text);
}

/* Where a part of the file is. */
struct slog2_block {
    int64_t offset, size;
};

static inline void slog2_add_block(struct buffer *out, struct slog2_block block)
{
    slog2_add_integer(out, 8, block.offset);
    slog2_add_integer(out, 4, block.size);
}
