#include "metrics/util/encoding.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    REPLACEMENT = 0xfffd,
    BYTE_ORDER_MARK = 0xfeff,
    UNITS_EXAMINED = 32
};

size_t encoding_unit_size(enum encoding encoding)
{
    if (encoding == ENCODING_UTF16LE || encoding == ENCODING_UTF16BE)
        return 2;
    return encoding == ENCODING_UTF32LE || encoding == ENCODING_UTF32BE ? 4 : 1;
}

uint32_t encoding_unit(enum encoding encoding, const char *bytes)
{
    size_t size = encoding_unit_size(encoding);
    bool big_endian = encoding == ENCODING_UTF16BE || encoding == ENCODING_UTF32BE;
    uint32_t unit = 0;
    for (size_t i = 0; i < size; i++)
        unit = unit << 8 | (unsigned char)bytes[big_endian ? i : size - 1 - i];
    return unit;
}

/* Whether `start` has the mark of `encoding`, or is mostly ASCII when read in it. */
static bool looks_like(struct text start, enum encoding encoding)
{
    size_t size = encoding_unit_size(encoding);
    size_t count = min_size(start.length / size, UNITS_EXAMINED), ascii = 0;
    if (count > 0 && encoding_unit(encoding, start.data) == BYTE_ORDER_MARK)
        return true;
    for (size_t i = 0; i < count; i++) {
        uint32_t unit = encoding_unit(encoding, start.data + i * size);
        ascii += unit >= '\t' && unit <= '~';
    }
    return count >= 2 && ascii * 4 >= count * 3;
}

enum encoding encoding_detect(struct text start)
{
    /* The mark of UTF-32LE starts with that of UTF-16LE. */
    static const enum encoding wide[] = {ENCODING_UTF32LE, ENCODING_UTF32BE, ENCODING_UTF16LE,
                                         ENCODING_UTF16BE};
    for (size_t i = 0; i < COUNT_OF(wide); i++)
        if (looks_like(start, wide[i]))
            return wide[i];
    return ENCODING_UTF8;
}

/* Opening one costs more than converting a line, so each thread keeps those that it has used. */
static iconv_t converter_from(enum encoding encoding)
{
    static const char *const names[] = {"UTF-8",    "UTF-16LE", "UTF-16BE",
                                        "UTF-32LE", "UTF-32BE", "WINDOWS-1252"};
    static _Thread_local iconv_t converters[COUNT_OF(names)];
    if (!converters[encoding])
        converters[encoding] = iconv_open("UTF-8", names[encoding]);
    if (converters[encoding] == (iconv_t)-1) {
        fprintf(stderr, "iconv cannot read %s: %s\n", names[encoding], strerror(errno));
        exit(EXIT_FAILURE);
    }
    return converters[encoding];
}

void encoding_convert(struct buffer *utf8, enum encoding encoding, struct text text)
{
    if (encoding == ENCODING_UTF8) {
        buffer_add_text(utf8, text);
        return;
    }
    while (text.length > 0) {
        size_t room = 3 * text.length; /* the most that a byte can become */
        char *in = (char *)text.data, *out = buffer_reserve(utf8, room);
        iconv(converter_from(encoding), &in, &text.length, &out, &room);
        text.data = in;
        utf8->length = (size_t)(out - utf8->data);
        if (text.length > 0) {
            buffer_add_code_point(utf8, REPLACEMENT);
            text = text_after(text, min_size(text.length, encoding_unit_size(encoding)));
        }
    }
}
