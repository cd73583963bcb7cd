/* strptime() has no fractions, depends on the locale and the process's zone, and is too slow. */
#include "metrics/log/written_time.h"

#include "metrics/log/calendar.h"
#include "metrics/log/time_scan.h"
#include "metrics/log/time_suffix.h"

static int full_year(int year)
{
    return year >= 100 ? year : year + (year < 70 ? 2000 : 1900);
}

/* Takes the letters of any script, as a key of the table of words. */
static struct text take_letters(struct scan *scan, char key[NAME_LENGTH_MAX])
{
    size_t length = 0;
    for (char c; length < NAME_LENGTH_MAX; scan->at++) {
        c = peek(scan, 0);
        if (!is_letter(c) && (!(c & 0x80) || c == '\xc2' || c == '\xe2')) /* as blanks start */
            break;
        key[length++] = (char)(is_letter(c) ? c | 0x20 : c);
    }
    return (struct text){key, length};
}

static const struct time_word *take_name(struct scan *scan)
{
    char key[NAME_LENGTH_MAX];
    struct text name = take_letters(scan, key);
    return name.length > 0 ? look_up(scan->words, name) : NULL;
}

/* 01/02/2025, 01.02.25 or 01-02. With dots and a whole year, custom has the day first. */
static bool take_unordered_date(struct scan *scan)
{
    struct written_time *time = &scan->time;
    const char *start = scan->at;
    if (!take_number(scan, 1, 2, 99, &time->first))
        return false;
    char separator = peek(scan, 0);
    if (!(take(scan, '/') || take(scan, '-') || take(scan, '.')) ||
        !take_number(scan, 1, 2, 31, &time->middle))
        return false;
    time->is_unordered = true;
    time->last = -1;
    if (peek(scan, 0) != separator || !is_digit(peek(scan, 1)))
        return scan->at - start == sizeof "01-02" - 1;
    scan->at++;
    if (!is_digit(peek(scan, 2)))
        return take_number(scan, 2, 2, 99, &time->last);
    if (!take_year(scan, &time->last))
        return false;
    if (separator == '.')
        written_time_order(time, ORDER_DAY_FIRST);
    return true;
}

static bool take_seconds(struct scan *scan, int digits_min, const char *next)
{
    const char *start = scan->at;
    if (!take_number(scan, digits_min, 2, 60, &scan->time.second))
        return false;
    scan->time.second_digits = scan->at - start == 2 ? start : NULL;
    if (*next != '.' && *next != ',' && *next != ':')
        time_take_any_fraction(scan);
    return true;
}

static bool scan_format(struct scan *scan, const char *format);

/* `next` is the rest of the format. */
static bool scan_conversion(struct scan *scan, char letter, const char *next)
{
    struct written_time *time = &scan->time;
    const struct time_word *word;
    switch (letter) {
    case 'Y':
        return take_year(scan, &time->year);
    case 'y':
        return take_number(scan, 2, 2, 99, &time->year) && (time->year = full_year(time->year));
    case 'm':
        return take_number(scan, 1, 2, 12, &time->month) && time->month > 0;
    case 'b':
    case 'B':
    case 'h':
        scan->has_month_name = true;
        return (word = take_name(scan)) && (time->month = word->month);
    case 'a':
    case 'A':
        return (word = take_name(scan)) && word->is_weekday;
    case 'd':
    case 'e':
        take(scan, ' ');
        return take_number(scan, 1, 2, 31, &time->day) && time->day > 0;
    case 'x':
        return take_unordered_date(scan);
    case 'H':
    case 'I':
        return take_number(scan, 1, 2, 23, &time->hour);
    case 'M':
        return take_number(scan, 2, 2, 59, &time->minute);
    case 'S':
        return take_seconds(scan, 2, next);
    case 'T':
        return take_number(scan, 1, 2, 23, &time->hour) && take(scan, ':') &&
               take_number(scan, 1, 2, 59, &time->minute) && take(scan, ':') &&
               take_seconds(scan, 1, next);
    case 'f':
    case 'N':
        return time_take_fraction(scan);
    case 'p':
        return time_take_half_day(scan);
    case 'z':
        return time_take_zone(scan);
    case 'Z':
        return time_take_any_zone(scan);
    case 'F':
        return scan_format(scan, "%Y-%m-%d");
    case 'D':
        return scan_format(scan, "%m/%d/%y");
    case 'R':
        return scan_format(scan, "%H:%M");
    case '/':
        return take(scan, '-') || take(scan, '/') || take_blanks(scan) || take(scan, '.');
    case '_':
        return take(scan, 'T') || take_text(scan, TEXT(" - ")) || take_blanks(scan) ||
               take(scan, 't') || take(scan, '_') || take(scan, '-') || take(scan, ':');
    default:
        return take(scan, letter);
    }
}

static bool scan_format(struct scan *scan, const char *format)
{
    while (*format) {
        char c = *format++;
        if (c == '%') {
            c = *format++;
            if (!scan_conversion(scan, c, format))
                return false;
        } else if (!(c == ' ' ? take_blanks(scan) : take(scan, c))) {
            return false;
        }
    }
    return true;
}

bool time_formats_add(struct time_formats *formats, const char *format, struct error *error)
{
    bool has_hour = false, has_day = false, has_month = false;
    for (const char *at = format; (at = strchr(at, '%')); at += 2) {
        if (at[1] == '\0' || !strchr("YymbBhaAdexHIMTSfNpzZFDR/_%", at[1]))
            return error_set(error,
                             "'%.2s' is unknown; use %%Y %%y %%m %%b %%d %%a %%x %%H %%I %%p "
                             "%%M %%S %%f %%z %%Z %%F %%D %%T %%R %%/ or %%_",
                             at);
        has_hour |= strchr("HITR", at[1]) != NULL;
        has_day |= strchr("deFD", at[1]) != NULL;
        has_month |= strchr("mbBhFD", at[1]) != NULL;
    }
    if (!has_hour || has_day != has_month)
        return error_set(error, "expected auto, none, or a format with the hour, and with both or "
                                "neither of day and month, such as %%d/%%m/%%Y %%H:%%M:%%S");
    *ARRAY_PUSH(*formats) = must_strdup(format);
    formats->may_start_otherwise |= format[0] != '%' || strchr("pzZ/_%", format[1]);
    return true;
}

void time_formats_clear(struct time_formats *formats)
{
    for (size_t i = 0; i < formats->count; i++)
        free(formats->items[i]);
    free(formats->items);
}

static bool read_format(struct scan scan, const char *format, size_t form,
                        struct written_time *time)
{
    scan.time.form = (uint8_t)min_size(form, STAMP_FORMS - 1);
    if (scan.habit.form != 0 && scan.habit.form != scan.time.form)
        scan.habit = (struct stamp_habit){0};
    if (!scan_format(&scan, format) || is_digit(peek(&scan, 0)))
        return false;
    time_take_suffixes(&scan);
    *time = scan.time;
    time->length = (size_t)(scan.at - scan.start);
    if (scan.hours != HOURS_24)
        time->hour = time->hour % 12 + 12 * (scan.hours == HOURS_PM);
    return true;
}

static bool read_formats(const struct scan *scan, const struct time_formats *formats,
                         struct written_time *time)
{
    for (size_t i = 0; i < formats->count; i++)
        if (read_format(*scan, formats->items[i], 1 + 2 * i + (scan->at > scan->start), time))
            return true;
    return false;
}

bool written_time_read(struct text text, const struct time_formats *formats,
                       const struct table *words, struct stamp_habit habit,
                       struct written_time *time)
{
    struct scan scan = scan_of(text, words);
    scan.habit = habit;
    struct scan after_name = scan;
    const struct time_word *name = take_name(&after_name);
    if (name && name->is_weekday && take_blanks(&after_name) &&
        read_formats(&after_name, formats, time))
        return true;
    return (name || is_digit(peek(&scan, 0)) || formats->may_start_otherwise) &&
           read_formats(&scan, formats, time);
}

bool written_time_order(struct written_time *time, enum date_order order)
{
    int day = order == ORDER_DAY_FIRST ? time->first : time->middle;
    int month = order == ORDER_MONTH_FIRST ? time->first : time->middle;
    int year = time->last < 0 ? 0 : full_year(time->last);
    if (order == ORDER_YEAR_FIRST) {
        day = time->last;
        year = full_year(time->first);
    }
    if (month < 1 || month > 12 || day < 1 || day > calendar_month_length(year ?: 2000, month))
        return false;
    time->year = year;
    time->month = month;
    time->day = day;
    time->is_unordered = false;
    return true;
}

bool written_time_read_count(struct text text, int64_t *count, struct written_time *time)
{
    struct scan scan = scan_of(text, NULL);
    if (peek(&scan, 0) == '0' || !is_digit(peek(&scan, 0)))
        return false;
    for (*count = 0; is_digit(peek(&scan, 0)); scan.at++)
        if (__builtin_mul_overflow(*count, 10, count) ||
            __builtin_add_overflow(*count, *scan.at - '0', count))
            return false;
    if (peek(&scan, 0) == '.')
        time_take_any_fraction(&scan);
    *time = scan.time;
    time->length = (size_t)(scan.at - text.data);
    return !is_letter(peek(&scan, 0));
}

void time_words_add_name(struct table *words, struct text name, int month_or_0)
{
    char key[NAME_LENGTH_MAX];
    struct scan scan = scan_of(name, words);
    struct time_word *word = add_word(words, take_letters(&scan, key));
    word->is_weekday |= month_or_0 == 0;
    word->month = word->month ?: (uint8_t)month_or_0;
}
