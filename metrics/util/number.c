#include "metrics/util/number.h"

#include <math.h>
#include <stdlib.h>

enum {
    DIGITS_MAX = 400
};

static int digit_at(struct text text, size_t at, int base)
{
    if (at >= text.length)
        return -1;
    int c = (unsigned char)text.data[at], letter = c | 0x20;
    if (c >= '0' && c <= '9')
        return c - '0';
    return base == 16 && letter >= 'a' && letter <= 'f' ? letter - 'a' + 10 : -1;
}

static size_t skip_digits(struct text text, size_t at)
{
    while (digit_at(text, at, 10) >= 0)
        at++;
    return at;
}

static bool is_one_of(struct text text, size_t at, const char pair[2])
{
    return at < text.length && (text.data[at] == pair[0] || text.data[at] == pair[1]);
}

static size_t skip_fraction_and_exponent(struct text text, size_t at)
{
    if (is_one_of(text, at, "..") && digit_at(text, at + 1, 10) >= 0)
        at = skip_digits(text, at + 1);
    if (!is_one_of(text, at, "eE"))
        return at;
    size_t digits = at + 1 + is_one_of(text, at + 1, "+-");
    return digit_at(text, digits, 10) >= 0 ? skip_digits(text, digits) : at;
}

bool number_read_double(struct text text, double *value)
{
    char copy[DIGITS_MAX + 1];
    if (text.length > DIGITS_MAX)
        return false;
    memcpy(copy, text.data, text.length);
    copy[text.length] = '\0';

    *value = strtod_l(copy, NULL, c_locale());
    return isfinite(*value);
}

bool number_parse(struct text *rest, struct number *number)
{
    struct text text = *rest;
    bool negative = is_one_of(text, 0, "--");
    size_t start = is_one_of(text, 0, "+-");
    int base = 10;
    if (digit_at(text, start, 10) == 0 && is_one_of(text, start + 1, "xX") &&
        digit_at(text, start + 2, 16) >= 0) {
        base = 16;
        start += 2;
    }

    uint64_t magnitude = 0;
    bool overflow = false;
    size_t at = start;
    for (int digit; (digit = digit_at(text, at, base)) >= 0; at++) {
        overflow |= __builtin_mul_overflow(magnitude, base, &magnitude);
        overflow |= __builtin_add_overflow(magnitude, digit, &magnitude);
    }
    if (at == start && !(is_one_of(text, at, "..") && digit_at(text, at + 1, 10) >= 0))
        return false;

    size_t end = base == 10 ? skip_fraction_and_exponent(text, at) : at;
    if (end > at || overflow || (negative && magnitude > (uint64_t)INT64_MAX + 1)) {
        double real;
        if (!number_read_double((struct text){text.data, end}, &real))
            return false;
        *number = (struct number){real, false};
    } else {
        *number = (struct number){negative ? -(long double)magnitude : magnitude, true};
    }
    *rest = (struct text){text.data + end, text.length - end};
    return true;
}

int64_t number_time_unit(struct text unit)
{
    static const struct {
        int64_t length;
        const char *names[5];
    } units[] = {
        {1, {"ns", "nsec"}},
        {MICROSECOND, {"us", "usec", "\u00b5s", "\u03bcs"}},
        {MILLISECOND, {"ms", "msec"}},
        {SECOND, {"s", "sec", "secs", "second", "seconds"}},
        {60 * SECOND, {"m", "min", "mins", "minute", "minutes"}},
        {3600 * SECOND, {"h", "hr", "hour", "hours"}},
        {86400 * SECOND, {"d", "day", "days"}},
    };
    for (size_t i = 0; i < COUNT_OF(units); i++)
        for (size_t n = 0; n < COUNT_OF(units[i].names) && units[i].names[n]; n++)
            if (strlen(units[i].names[n]) == unit.length &&
                strncasecmp(units[i].names[n], unit.data, unit.length) == 0)
                return units[i].length;
    return 0;
}

bool number_scale(long double number, int64_t unit, int64_t *result)
{
    long double product = roundl(number * unit);
    if (product >= 0x1p63L || product < -0x1p63L)
        return false;
    *result = (int64_t)product;
    return true;
}
