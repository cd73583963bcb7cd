#include "pmda/ring/conversion.h"

#include <string.h>

static bool is_one_of(const char *at, const char *end, const char *set)
{
    return at < end && *at && strchr(set, *at);
}

static int take_amount(const char **at, const char *end)
{
    enum {
        PLENTY = 100000
    };
    if (*at < end && **at == '*') {
        ++*at;
        return AMOUNT_FROM_ARGUMENT;
    }
    int amount = AMOUNT_NONE;
    for (; *at < end && **at >= '0' && **at <= '9'; ++*at)
        if (amount < PLENTY)
            amount = (amount < 0 ? 0 : amount * 10) + (**at - '0');
    return amount;
}

static enum argument_type type_of(char letter, enum argument_type integer)
{
    switch (letter) {
    case 'd':
    case 'i':
    case 'o':
    case 'u':
    case 'x':
    case 'X':
        return integer;
    case 'c':
        return integer == ARGUMENT_INT ? ARGUMENT_INT : ARGUMENT_UNSUPPORTED;
    case 's':
        return integer == ARGUMENT_INT ? ARGUMENT_STRING : ARGUMENT_UNSUPPORTED;
    case 'p':
        return ARGUMENT_POINTER;
    case 'm':
        return ARGUMENT_ERRNO;
    case '%':
        return ARGUMENT_NONE;
    default:
        return letter && strchr("aAeEfFgG", letter) && integer != ARGUMENT_LONG_LONG
                   ? ARGUMENT_DOUBLE
                   : ARGUMENT_UNSUPPORTED;
    }
}

bool conversion_find(const char *format, const char *end, struct conversion *conversion)
{
    const char *at = memchr(format, '%', end - format);
    if (!at)
        return false;
    *conversion = (struct conversion){.start = at, .flags = at + 1, .precision = AMOUNT_NONE};
    for (at++; is_one_of(at, end, "-+ #0"); at++)
        conversion->flag_count++;
    conversion->width = take_amount(&at, end);
    if (at < end && *at == '.') {
        at++;
        int precision = take_amount(&at, end);
        conversion->precision = precision == AMOUNT_NONE ? 0 : precision;
    }

    enum argument_type integer = ARGUMENT_INT;
    for (; is_one_of(at, end, "hlqjztL"); at++) {
        if (*at == 'h')
            conversion->shorts++;
        else if (integer == ARGUMENT_INT && is_one_of(at, end, "lzt"))
            integer = ARGUMENT_LONG;
        else
            integer = ARGUMENT_LONG_LONG;
    }
    if (at < end)
        conversion->letter = *at++;
    conversion->end = at;
    conversion->type = type_of(conversion->letter, integer);
    return true;
}
