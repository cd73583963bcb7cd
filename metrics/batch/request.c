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

/* Takes hexadecimal digits and the character after them, which must be `end`. */
static bool take_hex(const char **at, char end, uint64_t *value)
{
    size_t digits = strspn(*at, "0123456789abcdefABCDEF");

    if (digits == 0 || digits > 16 || (*at)[digits] != end)
        return false;
    *value = strtoull(*at, NULL, 16);
    *at += digits + 1;
    return true;
}

/* Takes all up to and with the question mark. */
static bool take_start(const char **at, struct request *request)
{
    static const char recent[] = "recent?";
    char first = *(*at)++;

    if (first != '@') {
        request->start = START_NOW;
        return first == '?';
    }
    if (strncmp(*at, recent, strlen(recent)) == 0) {
        request->start = START_RECENT;
        *at += strlen(recent);
        return true;
    }
    request->start = START_AT;
    return take_hex(at, '.', &request->position.epoch) &&
           take_hex(at, '?', &request->position.index);
}

bool request_parse(const char *name, struct request *request, struct error *error)
{
    struct buffer filter = {0};
    const char *at = name;

    *request = (struct request){0};
    if (!take_start(&at, request))
        return error_set(error, "expected ?FILTER, @recent?FILTER or @EPOCH.INDEX?FILTER");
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
