/* Text files as editors and other systems save them: finds the encoding, and has iconv convert it.
 */
#pragma once

#include "metrics/util/text.h"

/* These numbers are stored. */
enum encoding {
    ENCODING_UTF8,
    ENCODING_UTF16LE,
    ENCODING_UTF16BE,
    ENCODING_UTF32LE,
    ENCODING_UTF32BE,
    ENCODING_WINDOWS_1252, /* includes Latin-1; never detected, since any bytes would fit */
};

/* By the byte-order mark, or else by where the zero bytes are among a file's first bytes. */
enum encoding encoding_detect(struct text start);

/* The bytes in one code unit. */
size_t encoding_unit_size(enum encoding encoding);

/* The code unit at `bytes`. */
uint32_t encoding_unit(enum encoding encoding, const char *bytes);

/* Adds `text` as UTF-8. What is malformed becomes U+FFFD, but UTF-8 is copied as it is. */
void encoding_convert(struct buffer *utf8, enum encoding encoding, struct text text);

/* UTF-8 `text` without a byte-order mark at its start. */
static inline struct text encoding_skip_mark(struct text text)
{
    return text_starts_with(text, TEXT("\xef\xbb\xbf")) ? text_after(text, 3) : text;
}
