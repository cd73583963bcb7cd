/* strptime() has no fractions, depends on the locale and the process's zone, and is too slow. */
#include "metrics/log/timestamp.h"

#include "metrics/log/calendar.h"

#include <math.h>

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

/* A time as it is written. Year, month and day are 0 where they are not. */
struct scan {
    const char *at, *end;
    int year, month, day, hour, minute, second, nanosecond;
    enum {
        HOURS_24,
        HOURS_AM,
        HOURS_PM
    } hours;
    bool has_offset;
    int32_t offset;
};

static char peek(const struct scan *scan, ptrdiff_t ahead)
{
    return scan->end - scan->at > ahead ? scan->at[ahead] : '\0';
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_letter(char c)
{
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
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
    take_number(scan, 1, 9, INT32_MAX, &scan->nanosecond);
    scan->nanosecond *= scales[scan->at - start];
    while (is_digit(peek(scan, 0)))
        scan->at++;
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
        scan->nanosecond = 0;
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
    scan->offset = sign * (hours * HOUR_SECONDS + minutes * 60);
    return scan->has_offset = true;
}

/* `adjoins`: it touches the time, so that a short form cannot be the start of the message. */
static bool take_zone(struct scan *scan, bool adjoins)
{
    if (adjoins && take_word(scan, TEXT("z")))
        return scan->has_offset = true;
    if (!take_word(scan, TEXT("utc")) && !take_word(scan, TEXT("gmt")))
        return take_offset(scan, !adjoins);
    take_offset(scan, false);
    return scan->has_offset = true;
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
        return take_number(scan, 4, 4, YEAR_MAX, &scan->year) && scan->year >= 1970;
    case 'y':
        if (!take_number(scan, 2, 2, 99, &scan->year))
            return false;
        scan->year += scan->year < 70 ? 2000 : 1900;
        return true;
    case 'm':
        return take_number(scan, 1, 2, 12, &scan->month) && scan->month > 0;
    case 'b':
    case 'B':
    case 'h':
        return take_name(scan, months, COUNT_OF(months), &scan->month);
    case 'a':
    case 'A':
        return take_name(scan, weekdays, COUNT_OF(weekdays), &ignored);
    case 'd':
    case 'e':
        take(scan, ' ');
        return take_number(scan, 1, 2, 31, &scan->day) && scan->day > 0;
    case 'H':
    case 'I':
        return take_number(scan, 1, 2, 23, &scan->hour);
    case 'M':
        return take_number(scan, 2, 2, 59, &scan->minute);
    case 'T':
        if (!scan_format(scan, "%H:%M:"))
            return false;
        /* fall through */
    case 'S':
        if (!take_number(scan, 2, 2, 60, &scan->second))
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

bool timestamp_check_format(const char *format, struct error *error)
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
    if (scan->hours == HOURS_24 && scan->hour <= 12 && (peek(scan, 2) | 0x20) == 'm' &&
        take(scan, ' ') && !take_half_day(scan))
        scan->at--;
    if (!scan->has_offset && !take_zone(scan, true) && take(scan, ' ') && !take_zone(scan, false))
        scan->at--;
}

static void look_up_offsets(struct timestamp_reader *reader, int64_t local)
{
    int32_t before = zone_offset_at(reader->zone, local - DAY_SECONDS);
    int32_t after = zone_offset_at(reader->zone, local + DAY_SECONDS);
    bool before_fits = zone_offset_at(reader->zone, local - before) == before;
    bool after_fits = zone_offset_at(reader->zone, local - after) == after;
    /* In the hour that spring skips, neither fits: the writer has not yet changed its clock. */
    reader->early_offset = before_fits || !after_fits ? before : after;
    reader->late_offset = after_fits ? after : before;
    reader->minute = local / 60;
    reader->cached = true;
}

static int64_t local_to_utc(struct timestamp_reader *reader, int64_t local)
{
    if (!reader->cached || reader->minute != local / 60)
        look_up_offsets(reader, local);
    int64_t early = local - reader->early_offset, late = local - reader->late_offset;
    if (early == late)
        return early;
    /* Lines are nearly in order, and most are read as they are written. */
    const int64_t slack = 60, now = reader->now / SECOND;
    bool is_fresh = now >= late - slack && now < late + slack;
    return is_fresh || reader->previous / SECOND > early + slack ? late : early;
}

/* Days since 1970, or -1. What is not written makes the latest date that is not far ahead. */
static int64_t date_of(const struct timestamp_reader *reader, const struct scan *scan,
                       int64_t seconds)
{
    int64_t now = reader->now / SECOND;
    if (scan->day == 0) {
        int32_t offset = scan->has_offset ? scan->offset : zone_offset_at(reader->zone, now);
        return (now + offset + HOUR_SECONDS - seconds) / DAY_SECONDS;
    }
    if (scan->year != 0)
        return scan->day <= 28 || scan->day <= calendar_month_length(scan->year, scan->month)
                   ? calendar_days(scan->year, scan->month, scan->day)
                   : -1;
    int64_t latest = now + 2 * DAY_SECONDS;
    for (int last = calendar_year(latest), year = last; year >= last - 8; year--) {
        int64_t days = calendar_days(year, scan->month, scan->day);
        if (days <= latest / DAY_SECONDS && scan->day <= calendar_month_length(year, scan->month))
            return days;
    }
    return -1;
}

static int64_t time_of_day(const struct scan *scan)
{
    int hour =
        scan->hours == HOURS_24 ? scan->hour : scan->hour % 12 + 12 * (scan->hours == HOURS_PM);
    return hour * HOUR_SECONDS + scan->minute * 60 + scan->second;
}

static int64_t time_of(struct timestamp_reader *reader, const struct scan *scan, int64_t days)
{
    int64_t local = days * DAY_SECONDS + time_of_day(scan);
    return (scan->has_offset ? local - scan->offset : local_to_utc(reader, local)) * SECOND +
           scan->nanosecond;
}

static bool take_formatted(struct timestamp_reader *reader, const char *format, struct text *rest,
                           int64_t *time)
{
    struct scan scan = {.at = rest->data, .end = rest->data + rest->length};
    if (!scan_format(&scan, format) || is_digit(peek(&scan, 0)))
        return false;
    take_suffixes(&scan);
    int64_t days = date_of(reader, &scan, time_of_day(&scan));
    if (days < 0)
        return false;
    const size_t length = sizeof reader->iso_minute;
    if (format == numeric_formats[0] && rest->length > length && rest->data[length - 1] == ':' &&
        rest->data[length - 4] == ':') {
        memcpy(reader->iso_minute, rest->data, length);
        reader->iso_days = days;
        reader->iso_hour = scan.hour;
        reader->iso_minutes = scan.minute;
    }
    *time = time_of(reader, &scan, days);
    *rest = text_after(*rest, (size_t)(scan.at - rest->data));
    return true;
}

/* In a busy log nearly every line starts as the one before it did. */
static bool take_same_minute(struct timestamp_reader *reader, struct text *rest, int64_t *time)
{
    const size_t length = sizeof reader->iso_minute;
    if (rest->length <= length || memcmp(rest->data, reader->iso_minute, length) != 0)
        return false;
    struct scan scan = {.at = rest->data + length,
                        .end = rest->data + rest->length,
                        .hour = reader->iso_hour,
                        .minute = reader->iso_minutes};
    if (!take_number(&scan, 2, 2, 60, &scan.second) || is_digit(peek(&scan, 0)))
        return false;
    take_any_fraction(&scan);
    take_suffixes(&scan);
    *time = time_of(reader, &scan, reader->iso_days);
    *rest = text_after(*rest, (size_t)(scan.at - rest->data));
    return true;
}

/* Seconds to nanoseconds since 1970. A number outside 2001 to a year from now is something else. */
static bool from_epoch(const struct timestamp_reader *reader, int64_t count, int nanoseconds,
                       int64_t *time)
{
    const int64_t earliest = 1000000000, latest = reader->now / SECOND + 366 * DAY_SECONDS;
    for (int64_t unit = SECOND; unit > 0; unit /= 1000) {
        int64_t seconds = count / (SECOND / unit);
        if (seconds >= earliest && seconds <= latest) {
            *time = count * unit + nanoseconds / (SECOND / unit);
            return true;
        }
    }
    return false;
}

static bool take_epoch(const struct timestamp_reader *reader, struct text *rest, int64_t *time)
{
    struct scan scan = {.at = rest->data, .end = rest->data + rest->length};
    int64_t count = 0;
    if (peek(&scan, 0) == '0')
        return false;
    for (; is_digit(peek(&scan, 0)); scan.at++)
        if (__builtin_mul_overflow(count, 10, &count) ||
            __builtin_add_overflow(count, *scan.at - '0', &count))
            return false;
    if (peek(&scan, 0) == '.')
        take_any_fraction(&scan);
    if (is_letter(peek(&scan, 0)) || !from_epoch(reader, count, scan.nanosecond, time))
        return false;
    *rest = text_after(*rest, (size_t)(scan.at - rest->data));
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

bool timestamp_take(struct timestamp_reader *reader, struct text *rest, int64_t *time)
{
    if (rest->length == 0)
        return false;
    if (reader->format)
        return take_formatted(reader, reader->format, rest, time);
    bool numeric = is_digit(rest->data[0]);
    if (numeric && take_same_minute(reader, rest, time))
        return true;
    if (!numeric && !starts_with_name(*rest))
        return false;
    for (const char *const *format = numeric ? numeric_formats : worded_formats; *format; format++)
        if (take_formatted(reader, *format, rest, time))
            return true;
    return numeric && take_epoch(reader, rest, time);
}

bool timestamp_of_field(struct timestamp_reader *reader, const struct field *field, int64_t *time)
{
    if (field->type == FIELD_STRING) {
        struct text rest = field->string;
        return timestamp_take(reader, &rest, time);
    }
    if (field->type == FIELD_INT)
        return from_epoch(reader, field->integer, 0, time);
    if (field->type != FIELD_DOUBLE || field->real < 0 || field->real >= 0x1p63)
        return false;
    /* At this size a double has six decimals; further ones would be noise. */
    double whole = floor(field->real);
    return from_epoch(reader, (int64_t)whole, (int)round((field->real - whole) * 1e6) * 1000, time);
}
