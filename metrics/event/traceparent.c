#include "metrics/event/traceparent.h"

#include <endian.h>
#include <string.h>

enum {
    TRACE_AT = 3,
    SPAN_AT = 36,
    FLAGS_AT = 53,
    LENGTH = EMIT_TRACEPARENT_SIZE - 1
};

static const char digits[] = "0123456789abcdef";

static bool parse_hex(const char *text, void *result, size_t size)
{
    uint8_t *bytes = result;
    for (size_t i = 0; i < size; i++) {
        const char *high = memchr(digits, text[2 * i], 16);
        const char *low = memchr(digits, text[2 * i + 1], 16);
        if (!high || !low)
            return false;
        bytes[i] = (high - digits) << 4 | (low - digits);
    }
    return true;
}

static void format_hex(char *text, const void *value, size_t size)
{
    const uint8_t *bytes = value;
    for (size_t i = 0; i < size; i++) {
        text[2 * i] = digits[bytes[i] >> 4];
        text[2 * i + 1] = digits[bytes[i] & 15];
    }
}

bool traceparent_read(const char *text, struct traceparent *parent)
{
    static const uint8_t no_trace[EMIT_TRACE_SIZE];
    uint8_t version, flags, parsed[EMIT_TRACE_SIZE];
    uint64_t id;

    if (!text || strnlen(text, LENGTH) < LENGTH || text[TRACE_AT - 1] != '-' ||
        text[SPAN_AT - 1] != '-' || text[FLAGS_AT - 1] != '-')
        return false;
    if (!parse_hex(text, &version, 1) || !parse_hex(text + TRACE_AT, parsed, sizeof parsed) ||
        !parse_hex(text + SPAN_AT, &id, sizeof id) || !parse_hex(text + FLAGS_AT, &flags, 1))
        return false;
    /* Later versions may add parts. */
    bool ends_well = text[LENGTH] == '\0' || (version > 0 && text[LENGTH] == '-');
    if (version == 0xff || !ends_well || id == 0 || memcmp(parsed, no_trace, sizeof parsed) == 0)
        return false;
    memcpy(parent->trace, parsed, sizeof parsed);
    parent->span = be64toh(id);
    parent->flags = flags;
    return true;
}

void traceparent_write(char text[EMIT_TRACEPARENT_SIZE], const struct traceparent *parent)
{
    uint64_t id = htobe64(parent->span);
    memset(text, '-', LENGTH);
    text[0] = text[1] = '0';
    format_hex(text + TRACE_AT, parent->trace, EMIT_TRACE_SIZE);
    format_hex(text + SPAN_AT, &id, sizeof id);
    format_hex(text + FLAGS_AT, &parent->flags, 1);
    text[LENGTH] = '\0';
}
