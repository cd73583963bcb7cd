/* What a file's first bytes show it to be, other than text. */
#include "metrics/log/parser.h"

enum {
    SHRED_SAMPLE = 32,
    SHRED_PERIOD = 3
};

bool log_looks_shredded(struct text start)
{
    size_t length = min_size(start.length, SHRED_SAMPLE), odd = 0;
    if (length > 2 * SHRED_PERIOD &&
        memcmp(start.data, start.data + SHRED_PERIOD, length - SHRED_PERIOD) == 0)
        return true;
    for (size_t at = 0, size; at < length; at += size ? size : 1) {
        uint32_t c = 0;
        size = text_decode_utf8(text_after(start, at), &c);
        odd += size == 0 || (is_control_character(c) && !strchr("\t\n\r\033", (int)c));
    }
    return length > 0 && odd * 4 >= length;
}

const char *log_compression(struct text start)
{
    static const char *const magics[][2] = {
        {"\x1f\x8b\x08", "gzip"},
        {"\xfd"
         "7zXZ",
         "xz"},
        {"\x28\xb5\x2f\xfd", "zstd"},
        {"\x1f\x9d\x90", "gzip"}, /* compress(1) */
        {"\x04\x22\x4d\x18", "lz4"},
        {"PK\x03\x04", "gzip"}, /* which reads a zip file of one member */
    };
    for (size_t i = 0; i < COUNT_OF(magics); i++)
        if (text_starts_with(start, text_of(magics[i][0])))
            return magics[i][1];
    if (text_starts_with(start, TEXT("\x5d\0\0")) && start.length > 13 && start.data[3] != '\0')
        return "xz"; /* in its older format, lzma */
    bool is_bzip2 = start.length >= 10 && text_starts_with(start, TEXT("BZh")) &&
                    (memcmp(start.data + 4, "1AY&SY", 6) == 0 ||
                     memcmp(start.data + 4, "\x17rE8P\x90", 6) == 0);
    return is_bzip2 ? "bzip2" : NULL;
}
