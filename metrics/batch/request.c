#include "metrics/batch/request.h"

#include <inttypes.h>
#include <stdlib.h>

bool request_is(const char *name)
{
    return name[0] == '?' || name[0] == '@';
}

char *request_format(const struct request *request)
{
    struct buffer name = {0};

    if (request->start == START_RECENT)
        buffer_add_text(&name, TEXT("@recent"));
    else if (request->start == START_SINCE)
        buffer_format(&name, "@since=%" PRId64, request->since);
    else if (request->start == START_AT)
        buffer_format(&name, "@%" PRIx64 ".%" PRIx64, request->position.epoch,
                      request->position.index);
    buffer_add_char(&name, '?');
    for (const char *c = request->filter ? request->filter : ""; *c; c++) {
        if (*c > ' ' && *c <= '~' && !strchr("%\"'\\#,$[]{}", *c))
            buffer_add_char(&name, *c);
        else
            buffer_format(&name, "%%%02X", (uint8_t)*c);
    }
    buffer_string(&name);
    return name.data;
}

static bool take_text(const char **at, const char *text)
{
    bool is_there = !strncmp(*at, text, strlen(text));

    *at += is_there ? strlen(text) : 0;
    return is_there;
}

/* Takes a number of base 10 or 16 and the character after it, which must be `end`. */
static bool take_number(const char **at, int base, char end, uint64_t *value)
{
    size_t digits = strspn(*at, base == 10 ? "0123456789" : "0123456789abcdefABCDEF");

    if (digits == 0 || digits > (base == 10 ? 19 : 16) || (*at)[digits] != end)
        return false;
    *value = strtoull(*at, NULL, base);
    *at += digits + 1;
    return true;
}

/* Takes all up to and with the question mark. */
static bool take_start(const char **at, struct request *request)
{
    request->start = take_text(at, "?")          ? START_NOW
                     : take_text(at, "@recent?") ? START_RECENT
                     : take_text(at, "@since=")  ? START_SINCE
                                                 : START_AT;
    if (request->start == START_SINCE)
        return take_number(at, 10, '?', (uint64_t *)&request->since) && request->since >= 0;
    return request->start != START_AT ||
           (take_text(at, "@") && take_number(at, 16, '.', &request->position.epoch) &&
            take_number(at, 16, '?', &request->position.index));
}

bool request_parse(const char *name, struct request *request, struct error *error)
{
    struct buffer filter = {0};
    const char *at = name;

    *request = (struct request){0};
    if (!take_start(&at, request))
        return error_set(
            error, "expected ?FILTER, @recent?FILTER, @since=NS?FILTER or @EPOCH.INDEX?FILTER");
    for (; *at; at++) {
        char c = *at;
        /* A percent sign that starts no escape is itself, as in message ~ '*100%*'. */
        if (c == '%' && text_decode_hex((struct text){at + 1, strnlen(at + 1, 2)}, &c, 1))
            at += 2;
        if (c == '\0') {
            error_set(error, "column %zu: expected a character other than %%00", filter.length + 1);
            buffer_free(&filter);
            return false;
        }
        buffer_add_char(&filter, c);
    }
    buffer_string(&filter);
    request->filter = filter.data;
    return true;
}
