#include "metrics/util/encoding.h"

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

static uint32_t from_windows_1252(uint32_t byte)
{
    static const uint16_t differing[] = u"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ";
    return byte >= 0x80 && byte < 0xa0 ? differing[byte - 0x80] : byte;
}

void encoding_convert(struct buffer *utf8, enum encoding encoding, struct text text)
{
    if (encoding == ENCODING_UTF8) {
        buffer_add_text(utf8, text);
        return;
    }
    size_t size = encoding_unit_size(encoding), at = 0;
    while (at + size <= text.length) {
        uint32_t c = encoding_unit(encoding, text.data + at);
        at += size;
        if (size == 2 && c >> 10 == 0xd800 >> 10 && at + size <= text.length) {
            uint32_t low = encoding_unit(encoding, text.data + at);
            if (low >> 10 == 0xdc00 >> 10) {
                c = 0x10000 + ((c & 0x3ff) << 10 | (low & 0x3ff));
                at += size;
            }
        }
        buffer_add_code_point(utf8, encoding == ENCODING_WINDOWS_1252 ? from_windows_1252(c) : c);
    }
    if (at < text.length)
        buffer_add_code_point(utf8, REPLACEMENT);
}
