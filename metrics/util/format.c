#include "metrics/util/format.h"

#include "metrics/util/number.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static const struct unit {
    const char *name;
    int64_t size;
} units[] = {
    {"ns", 1},          {"us", MICROSECOND},  {"ms", MILLISECOND},   {"s", SECOND},
    {"m", 60 * SECOND}, {"h", 3600 * SECOND}, {"d", 86400 * SECOND},
};

enum {
    UNIT_SECOND = 3
};

struct short_text format_short(const char *format, ...)
{
    char whole[sizeof(struct short_text) + 4] = "";
    struct short_text words = {""};
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(whole, sizeof whole, format, arguments);
    va_end(arguments);
    memcpy(words.text, whole, text_cut(text_of(whole), sizeof words.text - 1).length);
    return words;
}

static int decimals_for(double value)
{
    return fabs(value) < 9.995 ? 2 : fabs(value) < 99.95 ? 1 : 0;
}

static struct short_text format_in_units(int64_t ns, bool is_round)
{
    const char *sign = ns < 0 ? "-" : "";
    double size = fabs((double)ns);
    size_t unit = 0;

    while (unit + 1 < COUNT_OF(units) && size >= units[unit + 1].size * 0.9995)
        unit++;
    if (unit > UNIT_SECOND) {
        int64_t parts = llround(size / units[unit - 1].size);
        int64_t each = units[unit].size / units[unit - 1].size;
        if (is_round && parts % each == 0)
            return format_short("%s%" PRId64 "%s", sign, parts / each, units[unit].name);
        return format_short("%s%" PRId64 "%s%02" PRId64 "%s", sign, parts / each, units[unit].name,
                            parts % each, units[unit - 1].name);
    }
    size /= units[unit].size;
    if (is_round || unit == 0)
        return format_short("%s%.3g%s", sign, size, units[unit].name);
    return format_short("%s%.*f%s", sign, decimals_for(size), size, units[unit].name);
}

struct short_text format_duration(int64_t ns)
{
    return format_in_units(ns, false);
}

struct short_text format_round_duration(int64_t ns)
{
    return format_in_units(ns, true);
}

struct short_text format_offset(int64_t ns)
{
    return format_short("%s%s", ns < 0 ? "" : "+", format_duration(ns).text);
}

struct short_text format_scaled(double value, double base, const char *suffix)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P", "E"};
    size_t prefix = 0;

    for (; fabs(value) >= 999.5 && prefix + 1 < COUNT_OF(prefixes); prefix++)
        value /= base;
    if (prefix == 0 || fabs(value) >= 999.5)
        return format_short("%.3g%s%s", value, prefixes[prefix], suffix);
    return format_short("%.*f%s%s", fabs(value) < 9.95, value,
                        prefix == 1 && base == 1024 ? "K" : prefixes[prefix], suffix);
}

struct short_text format_count(double count)
{
    return count < 10000 ? format_short("%.0f", count) : format_scaled(count, 1000, "");
}

static struct tm local_of(int64_t time)
{
    time_t seconds = time_floor(time, SECOND) / SECOND;
    struct tm local = {0};

    localtime_r(&seconds, &local);
    return local;
}

int64_t local_offset(int64_t time)
{
    return local_of(time).tm_gmtoff * SECOND;
}

struct short_text format_date(int64_t time, const char *format)
{
    struct tm local = local_of(time);
    struct short_text words = {""};

    strftime(words.text, sizeof words.text, format, &local);
    return words;
}

struct short_text format_time(int64_t time, int64_t resolution)
{
    int digits = resolution < MICROSECOND ? 9 : resolution < MILLISECOND ? 6 : 3;
    struct short_text fraction = format_short("%09" PRId64, time - time_floor(time, SECOND));

    if (resolution >= SECOND)
        return format_date(time, "%T");
    return format_short("%s.%.*s", format_date(time, "%T").text, digits, fraction.text);
}

struct short_text format_exact_time(int64_t time)
{
    int64_t whole = time_floor(time, SECOND);

    return format_short("@%" PRId64 ".%09" PRId64, whole / SECOND, time - whole);
}

static inline void add_digits(struct buffer *line, uint32_t value, int count)
{
    char *digits = buffer_reserve(line, count);

    line->length += count;
    while (count-- > 0) {
        digits[count] = (char)('0' + value % 10);
        value /= 10;
    }
}

static void cache_second(struct time_cache *cache, time_t second)
{
    struct tm parts = {0};

    localtime_r(&second, &parts);
    /* RFC 3339 has no seconds in an offset, so a zone with some is given as UTC. */
    if (parts.tm_gmtoff % 60 != 0)
        gmtime_r(&second, &parts);
    int minutes = (int)(labs(parts.tm_gmtoff) / 60);
    cache->is_valid = true;
    cache->second = second;
    cache->date_length = strftime(cache->date, sizeof cache->date, "%Y-%m-%dT%H:%M:%S.", &parts);
    cache->zone_length =
        minutes == 0 ? snprintf(cache->zone, sizeof cache->zone, "Z")
                     : snprintf(cache->zone, sizeof cache->zone, "%c%02d:%02d",
                                parts.tm_gmtoff < 0 ? '-' : '+', minutes / 60 % 100, minutes % 60);
}

void buffer_add_time(struct buffer *line, struct time_cache *cache, int64_t time)
{
    int64_t fraction = (time % SECOND + SECOND) % SECOND,
            second = time / SECOND - (time % SECOND < 0);

    if (!cache->is_valid || cache->second != second)
        cache_second(cache, second);
    buffer_add(line, cache->date, cache->date_length);
    add_digits(line, fraction, 9);
    buffer_add(line, cache->zone, cache->zone_length);
}

void buffer_add_duration(struct buffer *line, int64_t ns)
{
    const struct unit *unit = &units[(ns >= MICROSECOND) + (ns >= MILLISECOND) + (ns >= SECOND)];

    buffer_add_int(line, ns / unit->size);
    if (unit->size > 1) {
        buffer_add_char(line, '.');
        add_digits(line, ns % unit->size / (unit->size / 1000), 3);
    }
    buffer_add_text(line, text_of(unit->name));
}

bool parse_duration(const char *text, int64_t *ns)
{
    struct text rest = text_of(text);
    struct number number;

    if (!number_parse(&rest, &number))
        return false;
    int64_t unit = rest.length ? number_time_unit(rest) : SECOND;
    return unit && fabsl(number.value * unit) < -TIME_EARLIEST &&
           number_scale(number.value, unit, ns);
}

/* Takes a point and its digits off the start of `*rest`, if they are there. */
static int64_t take_fraction(const char **rest)
{
    int64_t fraction = 0, worth = SECOND;

    if (**rest == '.' || **rest == ',')
        for (++*rest; isdigit((unsigned char)**rest); ++*rest)
            fraction += (**rest - '0') * (worth /= 10);
    return fraction;
}

static bool join_time(int64_t seconds, int64_t fraction, int64_t *time)
{
    if (seconds <= TIME_EARLIEST / SECOND || seconds >= TIME_LATEST / SECOND)
        return false;
    *time = seconds * SECOND + fraction;
    return true;
}

/* Without a date, it is `days` after the day of `near`. */
static bool parse_clock_time(const char *text, int64_t near, int days, int64_t *time)
{
    static const char *const formats[] = {"%F %T", "%FT%T", "%F %R", "%FT%R", "%F", "%T", "%R"};

    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        struct tm day = local_of(near), zone = {0};
        struct tm parts = {.tm_year = day.tm_year,
                           .tm_mon = day.tm_mon,
                           .tm_mday = day.tm_mday + days,
                           .tm_isdst = -1};
        const char *rest = strptime(text, formats[i], &parts);
        int64_t fraction = rest && strstr(formats[i], "%T") ? take_fraction(&rest) : 0;
        if (rest && !*rest)
            return join_time(mktime(&parts), fraction, time);
        if (rest && (rest = strptime(rest, "%z", &zone)) && !*rest)
            return join_time(timegm(&parts) - zone.tm_gmtoff, fraction, time);
    }
    return false;
}

bool parse_time(const char *text, int64_t near, struct time_range data, int64_t *time)
{
    int64_t other;

    if (*text == '+' || *text == '-') {
        if (!parse_duration(text, &other))
            return false;
        *time = time_clamp(near + other);
        return true;
    }
    if (*text == '@') {
        char *end;
        int64_t seconds = strtoll(++text, &end, 10);
        const char *rest = end;
        int64_t fraction = take_fraction(&rest);
        if (end != text && !*rest)
            return join_time(seconds, fraction, time);
    }
    if (!parse_clock_time(text, near, 0, time))
        return false;
    data.start = time_floor(time_clamp(data.start), SECOND);
    if (!range_holds(data, *time) &&
        parse_clock_time(text, near, *time < data.start ? 1 : -1, &other) &&
        range_holds(data, other))
        *time = other;
    return true;
}
