/* strptime() has no fractions, depends on the locale and the process's zone, and is too slow. */
#include "metrics/log/written_time.h"

#include "metrics/log/ascii.h"
#include "metrics/log/calendar.h"

/* In the well-known formats only. */
#define DASH "\1" /* or / or . */
#define GAP "\2"  /* T, a blank or _ */

static const char *const numeric_formats[] = {
    "%Y" DASH "%m" DASH "%d" GAP "%H:%M:%S", /* ISO 8601, nginx's errors, Go */
    "%Y" DASH "%m" DASH "%dT%H:%M",
    "%Y%m%dT%H%M%S",
    "%d/%b/%Y:%T", /* access logs */
    "%d-%b-%Y %T", /* Tomcat, BIND */
    "%d %b %Y %T", /* Redis */
    NULL,
};

static const char *const worded_formats[] = {
    "%b %d %T",          /* syslog */
    "%a %b %d %T %Y",    /* Apache's errors, ctime() */
    "%a %b %d %T %Z %Y", /* date(1) */
    "%a, %d %b %Y %T",   /* mail and HTTP */
    "%b %d %Y %T",
    "%b %d, %Y %T", /* java.util.logging */
    NULL,
};

enum {
    YEAR_MAX = 2261, /* of what int64_t holds in nanoseconds */
    NAME_SIZE = sizeof "wednesday"
};

static const char months[][NAME_SIZE] = {"january",   "february", "march",    "april",
                                         "may",       "june",     "july",     "august",
                                         "september", "october",  "november", "december"};
static const char weekdays[][NAME_SIZE] = {"monday", "tuesday",  "wednesday", "thursday",
                                           "friday", "saturday", "sunday"};

struct scan {
    const char *at, *end;
    struct written_time time;
    enum {
        HOURS_24,
        HOURS_AM,
        HOURS_PM
    } hours;
};

static char peek(const struct scan *scan, ptrdiff_t ahead)
{
    return scan->end - scan->at > ahead ? scan->at[ahead] : '\0';
}

static bool take(struct scan *scan, char c)
{
    return peek(scan, 0) == c && ++scan->at;
}

static inline bool take_number(struct scan *scan, int digits_min, int digits_max, int high,
                               int *number)
{
    int digits = 0, value = 0;
    for (; digits < digits_max && is_digit(peek(scan, digits)); digits++)
        value = value * 10 + scan->at[digits] - '0';
    scan->at += digits;
    *number = value;
    return digits >= digits_min && value <= high;
}

static bool take_fraction(struct scan *scan)
{
    static const int scales[] = {0, 100000000, 10000000, 1000000, 100000, 10000, 1000, 100, 10, 1};
    const char *start = scan->at;
    take_number(scan, 1, 9, INT32_MAX, &scan->time.nanosecond);
    scan->time.nanosecond *= scales[scan->at - start];
    while (is_digit(peek(scan, 0)))
        scan->at++;
    scan->time.fraction_digits = (struct text){start, (size_t)(scan->at - start)};
    return scan->at > start;
}

/* A number between two commas is a column of its own. */
static void take_any_fraction(struct scan *scan)
{
    char point = peek(scan, 0);
    if ((point != '.' && point != ',') || !is_digit(peek(scan, 1)))
        return;
    const char *start = scan->at++;
    take_fraction(scan);
    if (point == ',' && peek(scan, 0) == ',') {
        scan->at = start;
        scan->time.nanosecond = 0;
        scan->time.fraction_digits.length = 0;
    }
}

/* `word` is in lower case. */
static inline bool take_word(struct scan *scan, struct text word)
{
    for (size_t i = 0; i < word.length; i++)
        if ((peek(scan, (ptrdiff_t)i) | 0x20) != word.data[i])
            return false;
    if (is_letter(peek(scan, (ptrdiff_t)word.length)))
        return false;
    scan->at += word.length;
    return true;
}

/* One of `names` or its first three letters, in any case. `index` counts from 1. */
static bool take_name(struct scan *scan, const char names[][NAME_SIZE], int count, int *index)
{
    const char start[3] = {(char)(peek(scan, 0) | 0x20), (char)(peek(scan, 1) | 0x20),
                           (char)(peek(scan, 2) | 0x20)};
    for (*index = 1; *index <= count; ++*index) {
        const char *name = names[*index - 1];
        if (memcmp(name, start, sizeof start) == 0)
            return take_word(scan, (struct text){name, sizeof start}) ||
                   take_word(scan, text_of(name));
    }
    return false;
}

/* The functions down to take_zone() take nothing when they fail. */
static bool take_half_day(struct scan *scan)
{
    if (take_word(scan, TEXT("am")))
        scan->hours = HOURS_AM;
    else if (take_word(scan, TEXT("pm")))
        scan->hours = HOURS_PM;
    return scan->hours != HOURS_24;
}

static bool take_offset(struct scan *scan, bool needs_minutes)
{
    const char *start = scan->at;
    int sign = peek(scan, 0) == '-' ? -1 : 1, hours, minutes = 0;
    bool good = (take(scan, '+') || take(scan, '-')) && take_number(scan, 2, 2, 14, &hours);
    if (good && peek(scan, 0) == ':' && is_digit(peek(scan, 1)))
        scan->at++;
    if (good && (needs_minutes || is_digit(peek(scan, 0))))
        good = take_number(scan, 2, 2, 59, &minutes) && minutes % 15 == 0;
    if (!good || is_digit(peek(scan, 0))) {
        scan->at = start;
        return false;
    }
    scan->time.offset = sign * (hours * HOUR_SECONDS + minutes * 60);
    return scan->time.has_offset = true;
}

/* `adjoins`: it touches the time, so that a short form cannot be the start of the message. */
static bool take_zone(struct scan *scan, bool adjoins)
{
    if (adjoins && take_word(scan, TEXT("z")))
        return scan->time.has_offset = true;
    if (!take_word(scan, TEXT("utc")) && !take_word(scan, TEXT("gmt")))
        return take_offset(scan, !adjoins);
    take_offset(scan, false);
    return scan->time.has_offset = true;
}

/* Names such as CST mean different zones in different places, so the log's own zone applies. */
static bool take_zone_name(struct scan *scan)
{
    const char *start = scan->at;
    if (!take_zone(scan, true))
        while (is_letter(peek(scan, 0)))
            scan->at++;
    return scan->at > start;
}

static bool scan_format(struct scan *scan, const char *format);

/* `next` is the rest of the format. */
static bool scan_conversion(struct scan *scan, char letter, const char *next)
{
    int ignored;
    switch (letter) {
    case 'Y':
        return take_number(scan, 4, 4, YEAR_MAX, &scan->time.year) && scan->time.year >= 1970;
    case 'y':
        if (!take_number(scan, 2, 2, 99, &scan->time.year))
            return false;
        scan->time.year += scan->time.year < 70 ? 2000 : 1900;
        return true;
    case 'm':
        return take_number(scan, 1, 2, 12, &scan->time.month) && scan->time.month > 0;
    case 'b':
    case 'B':
    case 'h':
        return take_name(scan, months, COUNT_OF(months), &scan->time.month);
    case 'a':
    case 'A':
        return take_name(scan, weekdays, COUNT_OF(weekdays), &ignored);
    case 'd':
    case 'e':
        take(scan, ' ');
        return take_number(scan, 1, 2, 31, &scan->time.day) && scan->time.day > 0;
    case 'H':
    case 'I':
        return take_number(scan, 1, 2, 23, &scan->time.hour);
    case 'M':
        return take_number(scan, 2, 2, 59, &scan->time.minute);
    case 'T':
        if (!scan_format(scan, "%H:%M:"))
            return false;
        /* fall through */
    case 'S':
        scan->time.second_digits = scan->at;
        if (!take_number(scan, 2, 2, 60, &scan->time.second))
            return false;
        if (*next != '.' && *next != ',')
            take_any_fraction(scan);
        return true;
    case 'f':
    case 'N':
        return take_fraction(scan);
    case 'p':
        return take_half_day(scan);
    case 'z':
        return take_zone(scan, true);
    case 'Z':
        return take_zone_name(scan);
    case 'F':
        return scan_format(scan, "%Y-%m-%d");
    case 'D':
        return scan_format(scan, "%m/%d/%y");
    case 'R':
        return scan_format(scan, "%H:%M");
    default:
        return take(scan, letter);
    }
}

static bool take_blanks(struct scan *scan)
{
    const char *start = scan->at;
    for (;;) {
        if (peek(scan, 0) == '\xc2' && peek(scan, 1) == '\xa0')
            scan->at += 2; /* a no-break space */
        else if (!take(scan, ' ') && !take(scan, '\t'))
            return scan->at > start;
    }
}

static bool scan_character(struct scan *scan, char wanted)
{
    if (wanted == DASH[0])
        return take(scan, '-') || take(scan, '/') || take(scan, '.');
    if (wanted == GAP[0])
        return take(scan, 'T') || take_blanks(scan) || take(scan, 't') || take(scan, '_');
    return wanted == ' ' ? take_blanks(scan) : take(scan, wanted);
}

static bool scan_format(struct scan *scan, const char *format)
{
    while (*format) {
        char c = *format++;
        if (c == '%') {
            c = *format++;
            if (!scan_conversion(scan, c, format))
                return false;
        } else if (!scan_character(scan, c)) {
            return false;
        }
    }
    return true;
}

bool written_time_check_format(const char *format, struct error *error)
{
    bool has_hour = false, has_day = false, has_month = false;
    for (const char *at = format; (at = strchr(at, '%')); at += 2) {
        if (at[1] == '\0' || !strchr("YymbBhaAdeHIMTSfNpzZFDR%", at[1]))
            return error_set(error,
                             "'%.2s' is unknown; use %%Y %%y %%m %%b %%d %%a %%H %%I %%p "
                             "%%M %%S %%f %%z %%Z %%F %%D %%T or %%R",
                             at);
        has_hour |= strchr("HITR", at[1]) != NULL;
        has_day |= strchr("deFD", at[1]) != NULL;
        has_month |= strchr("mbBhFD", at[1]) != NULL;
    }
    if (!has_hour || has_day != has_month)
        return error_set(error, "expected auto, none, or a format with the hour, and with both or "
                                "neither of day and month, such as %%d/%%m/%%Y %%H:%%M:%%S");
    return true;
}

/* What may follow any time: AM or PM, and a zone. */
static void take_suffixes(struct scan *scan)
{
    if (scan->hours == HOURS_24 && scan->time.hour <= 12 && (peek(scan, 2) | 0x20) == 'm' &&
        take(scan, ' ') && !take_half_day(scan))
        scan->at--;
    if (!scan->time.has_offset && !take_zone(scan, true) && take(scan, ' ') &&
        !take_zone(scan, false))
        scan->at--;
}

static bool read_format(struct text text, const char *format, struct written_time *time)
{
    struct scan scan = {.at = text.data, .end = text.data + text.length};
    if (!scan_format(&scan, format) || is_digit(peek(&scan, 0)))
        return false;
    take_suffixes(&scan);
    *time = scan.time;
    time->length = (size_t)(scan.at - text.data);
    if (scan.hours != HOURS_24)
        time->hour = time->hour % 12 + 12 * (scan.hours == HOURS_PM);
    return true;
}

/* Spares most lines without a time the trial of each format. */
static bool starts_with_name(struct text text)
{
    struct scan scan = {.at = text.data, .end = text.data + text.length};
    int ignored;
    return take_name(&scan, months, COUNT_OF(months), &ignored) ||
           take_name(&scan, weekdays, COUNT_OF(weekdays), &ignored);
}

bool written_time_read(struct text text, const char *format, struct written_time *time)
{
    if (text.length == 0)
        return false;
    if (format)
        return read_format(text, format, time);
    bool numeric = is_digit(text.data[0]);
    if (!numeric && !starts_with_name(text))
        return false;
    for (const char *const *known = numeric ? numeric_formats : worded_formats; *known; known++)
        if (read_format(text, *known, time))
            return true;
    return false;
}

bool written_time_may_go_on(struct text text)
{
    struct scan scan = {.at = text.data, .end = text.data + text.length};
    take_suffixes(&scan);
    return scan.at != text.data;
}

bool written_time_read_count(struct text text, int64_t *count, struct written_time *time)
{
    struct scan scan = {.at = text.data, .end = text.data + text.length};
    if (peek(&scan, 0) == '0' || !is_digit(peek(&scan, 0)))
        return false;
    for (*count = 0; is_digit(peek(&scan, 0)); scan.at++)
        if (__builtin_mul_overflow(*count, 10, count) ||
            __builtin_add_overflow(*count, *scan.at - '0', count))
            return false;
    if (peek(&scan, 0) == '.')
        take_any_fraction(&scan);
    *time = scan.time;
    time->length = (size_t)(scan.at - text.data);
    return !is_letter(peek(&scan, 0));
}
