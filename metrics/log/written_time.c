/* strptime() has no fractions, depends on the locale and the process's zone, and is too slow. */
#include "metrics/log/written_time.h"

#include "metrics/log/ascii.h"
#include "metrics/log/calendar.h"

enum {
    YEAR_MAX = 2261, /* of what int64_t holds in nanoseconds */
    NAME_LENGTH_MAX = 24,
    ZONE_NAME_MAX = 48
};

struct scan {
    const char *start, *at, *end;
    const struct table *words;
    struct written_time time;
    bool has_month_name;
    enum {
        HOURS_24,
        HOURS_AM,
        HOURS_PM
    } hours;
};

static struct scan scan_of(struct text text, const struct table *words)
{
    return (struct scan){text.data, text.data, text.data + text.length, .words = words};
}

static char peek(const struct scan *scan, ptrdiff_t ahead)
{
    return scan->end - scan->at > ahead ? scan->at[ahead] : '\0';
}

static bool take(struct scan *scan, char c)
{
    if (peek(scan, 0) != c)
        return false;
    scan->at++;
    return true;
}

static inline bool take_text(struct scan *scan, struct text text)
{
    if (!text_starts_with((struct text){scan->at, (size_t)(scan->end - scan->at)}, text))
        return false;
    scan->at += text.length;
    return true;
}

/* Java and Node put a narrow no-break space before AM. */
static inline bool take_blank(struct scan *scan)
{
    return take(scan, ' ') || take(scan, '\t') ||
           ((peek(scan, 0) & 0x80) &&
            (take_text(scan, TEXT("\u00a0")) || take_text(scan, TEXT("\u202f"))));
}

/* With a comma or an abbreviation's dot before them. */
static bool take_blanks(struct scan *scan)
{
    const char *start = scan->at;
    take(scan, '.');
    take(scan, ',');
    if (!take_blank(scan)) {
        scan->at = start;
        return false;
    }
    while (take_blank(scan))
        continue;
    return true;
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

static bool take_year(struct scan *scan, int *year)
{
    return take_number(scan, 4, 4, YEAR_MAX, year) && *year >= 1970;
}

static int full_year(int year)
{
    return year >= 100 ? year : year + (year < 70 ? 2000 : 1900);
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

/* A number between two commas or two colons is a column of its own. */
static void take_any_fraction(struct scan *scan)
{
    char point = peek(scan, 0);
    if ((point != '.' && point != ',' && point != ':') || !is_digit(peek(scan, 1)))
        return;
    const char *start = scan->at++;
    take_fraction(scan);
    size_t digits = scan->time.fraction_digits.length;
    if ((point != '.' && peek(scan, 0) == point) ||
        (point == ':' && (peek(scan, 0) == '.' || (digits > 3 && digits % 3 != 0)))) {
        scan->at = start;
        scan->time.nanosecond = 0;
        scan->time.fraction_digits.length = 0;
    } else if (point == ':' && digits < 3) {
        /* After a colon comes a count of milliseconds, which may lack its zeros. */
        scan->time.nanosecond /= digits == 1 ? 100 : 10;
        scan->time.second_digits = NULL;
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

static const struct time_word *look_up(const struct table *words, struct text word)
{
    uint32_t number = table_find(words, word);
    return number == TABLE_NONE ? NULL : table_value(words, number);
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

/* The functions down to take_zone() take nothing when they fail. */
static bool take_half_day(struct scan *scan)
{
    if (take_word(scan, TEXT("am")) || take_text(scan, TEXT("a.m.")))
        scan->hours = HOURS_AM;
    else if (take_word(scan, TEXT("pm")) || take_text(scan, TEXT("p.m.")))
        scan->hours = HOURS_PM;
    return scan->hours != HOURS_24;
}

/* +01, +0100, +01:00 or +1:00; with `may_be_short`, +1 too. */
static bool take_offset(struct scan *scan, bool may_be_short)
{
    const char *start = scan->at;
    int sign = take(scan, '-') || take_text(scan, TEXT("\u2212")) ? -1 : take(scan, '+');
    const char *digits = scan->at;
    int hours, minutes = 0;
    if (sign != 0 && take_number(scan, 1, 2, 14, &hours)) {
        const char *after_hours = scan->at;
        take(scan, ':');
        bool has_minutes = take_number(scan, 2, 2, 59, &minutes) && minutes % 15 == 0;
        if (!has_minutes || is_digit(peek(scan, 0)) ||
            (peek(scan, 0) == '.' && is_digit(peek(scan, 1)))) {
            scan->at = after_hours;
            minutes = 0;
        }
        char next = peek(scan, 0);
        bool is_number = is_digit(next) || is_letter(next) || next == '%' ||
                         (next == '.' && is_digit(peek(scan, 1)));
        if (!is_number && (may_be_short || scan->at - digits > 1)) {
            scan->time.offset = sign * (hours * HOUR_SECONDS + minutes * 60);
            return scan->time.has_offset = true;
        }
    }
    scan->at = start;
    return false;
}

static bool is_zone_name(struct text word)
{
    static const struct text areas[] = {
        TEXT("Africa/"), TEXT("America/"),  TEXT("Antarctica/"), TEXT("Arctic/"),
        TEXT("Asia/"),   TEXT("Atlantic/"), TEXT("Australia/"),  TEXT("Europe/"),
        TEXT("Indian/"), TEXT("Pacific/"),  TEXT("Etc/"),        TEXT("US/"),
        TEXT("Canada/"), TEXT("Brazil/"),   TEXT("Mexico/"),     TEXT("Chile/"),
    };
    for (size_t i = 0; i < COUNT_OF(areas); i++)
        if (text_starts_with(word, areas[i]))
            return true;
    return false;
}

/* CEST or Europe/Berlin. */
static bool take_zone_word(struct scan *scan)
{
    struct text word = {scan->at, 0};
    char c;
    while (is_letter(c = peek(scan, (ptrdiff_t)word.length)) && word.length < ZONE_NAME_MAX)
        word.length++;
    if (c == '/') {
        while ((is_letter(c) || is_digit(c) || c == '/' || c == '_' || c == '-' || c == '+') &&
               word.length < ZONE_NAME_MAX)
            c = peek(scan, (ptrdiff_t)++word.length);
        scan->time.has_zone_name = is_zone_name(word);
    } else if (word.length >= 3 && word.length <= 5 && !is_digit(c) && c != '_' && c != '=') {
        const struct time_word *known = look_up(scan->words, word);
        scan->time.abbreviation = known && known->offset_count > 0 ? known : NULL;
    }
    if (!scan->time.has_zone_name && !scan->time.abbreviation)
        return false;
    scan->time.zone = word;
    scan->at += word.length;
    return true;
}

static bool take_zone(struct scan *scan)
{
    char c = peek(scan, 0);
    if (take_word(scan, TEXT("utc")) || take_word(scan, TEXT("gmt"))) {
        take_offset(scan, true);
        return scan->time.has_offset = true;
    }
    if (take_word(scan, TEXT("z")))
        return scan->time.has_offset = true;
    return c >= 'A' && c <= 'Z' ? take_zone_word(scan) : take_offset(scan, false);
}

/* For %Z, which takes a word that is not known too. */
static bool take_any_zone(struct scan *scan)
{
    const char *start = scan->at;
    if (take_zone(scan))
        return true;
    while (is_letter(peek(scan, 0)))
        scan->at++;
    scan->time.zone = (struct text){start, (size_t)(scan->at - start)};
    return scan->at > start;
}

static bool take_seconds(struct scan *scan, int digits_min, const char *next)
{
    const char *start = scan->at;
    if (!take_number(scan, digits_min, 2, 60, &scan->time.second))
        return false;
    scan->time.second_digits = scan->at - start == 2 ? start : NULL;
    if (*next != '.' && *next != ',' && *next != ':')
        take_any_fraction(scan);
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
        return take_fraction(scan);
    case 'p':
        return take_half_day(scan);
    case 'z':
        return take_zone(scan);
    case 'Z':
        return take_any_zone(scan);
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

/* A word in lower case comes next, as in "-12 degrees" or "WEST region". */
static bool starts_prose(const struct scan *scan)
{
    ptrdiff_t at = 1;
    while (peek(scan, at) >= 'a' && peek(scan, at) <= 'z')
        at++;
    return peek(scan, 0) == ' ' && at > 1 && (peek(scan, at) == ' ' || peek(scan, at) == '\0');
}

static bool may_start_message(struct text zone)
{
    static const struct text words[] = {TEXT("WEST"), TEXT("WET"), TEXT("CAT"), TEXT("EAT"),
                                        TEXT("MET"),  TEXT("ART"), TEXT("PET"), TEXT("WIT")};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (text_equal(zone, words[i]))
            return true;
    return zone.length == 1 || (zone.length == 3 && zone.data[1] == '1');
}

/* After a blank, and so perhaps the message's first word. */
static bool take_separate_zone(struct scan *scan)
{
    const char *start = scan->at;
    if (!take_zone(scan))
        return false;
    if (!may_start_message((struct text){start, (size_t)(scan->at - start)}))
        return true;
    scan->time.second_digits = NULL;
    if (!starts_prose(scan))
        return true;
    scan->time.has_offset = false;
    scan->time.abbreviation = NULL;
    scan->time.zone.length = 0;
    scan->at = start;
    return false;
}

/* (CET), (UTC+01:00) or [+0100]. A word in square brackets is a tag, and (+10) a count. */
static bool take_bracketed_zone(struct scan *scan)
{
    char open = peek(scan, 0), first = peek(scan, 1);
    if (open != '(' && (open != '[' || (first != '+' && first != '-')))
        return false;
    struct scan inner = *scan;
    struct text zone = {++inner.at, 0};
    if (!take_zone(&inner))
        return false;
    zone.length = (size_t)(inner.at - zone.data);
    if (may_start_message(zone) || (!is_letter(first) && zone.length < strlen("+0100")) ||
        !take(&inner, open == '(' ? ')' : ']'))
        return false;
    *scan = inner;
    return true;
}

static bool take_late_year(struct scan *scan)
{
    int year;
    if (!take_year(scan, &year) || is_digit(peek(scan, 0)) || is_letter(peek(scan, 0)) ||
        peek(scan, 0) == '-' || peek(scan, 0) == '/')
        return false;
    scan->time.year = year;
    if (scan->time.fraction_digits.length == 0 && peek(scan, 0) == '.')
        take_any_fraction(scan);
    return true;
}

/* Between the time and the year, as date(1) has it, a word like those of zones is one. */
static bool take_zone_before_year(struct scan *scan)
{
    struct text zone = {scan->at, 0};
    for (; peek(scan, 0) >= 'A' && peek(scan, 0) <= 'Z'; scan->at++)
        zone.length++;
    if (zone.length < 3 || zone.length > 5 || zone.data[zone.length - 1] != 'T' ||
        !take_blanks(scan) || !take_late_year(scan))
        return false;
    scan->time.zone = zone;
    return true;
}

/* What may follow any time: AM or PM, a zone, and after a month's name the year. */
static bool take_suffix(struct scan *scan)
{
    const struct written_time *time = &scan->time;
    bool lacks_zone = !time->has_offset && time->zone.length == 0;
    bool lacks_year = time->year == 0 && scan->has_month_name;
    if (!lacks_zone && !lacks_year)
        return false;
    const char *start = scan->at;
    bool is_separate = take_blanks(scan);
    const char *word = scan->at;
    if ((scan->hours == HOURS_24 && time->hour <= 12 && lacks_zone && take_half_day(scan)) ||
        (lacks_zone &&
         (is_separate ? take_bracketed_zone(scan) || take_separate_zone(scan) : take_zone(scan))))
        return true;
    if (is_separate && lacks_year &&
        (is_digit(peek(scan, 0)) ? take_late_year(scan)
                                 : lacks_zone && word == start + 1 && take_zone_before_year(scan)))
        return true;
    scan->at = start;
    return false;
}

static bool read_format(struct scan scan, const char *format, struct written_time *time)
{
    if (!scan_format(&scan, format) || is_digit(peek(&scan, 0)))
        return false;
    while (take_suffix(&scan))
        continue;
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
        if (read_format(*scan, formats->items[i], time))
            return true;
    return false;
}

bool written_time_read(struct text text, const struct time_formats *formats,
                       const struct table *words, struct written_time *time)
{
    struct scan scan = scan_of(text, words), after_name = scan;
    const struct time_word *name = take_name(&after_name);
    if (name && name->is_weekday && take_blanks(&after_name) &&
        read_formats(&after_name, formats, time))
        return true;
    return (name || is_digit(peek(&scan, 0)) || formats->may_start_otherwise) &&
           read_formats(&scan, formats, time);
}

/* `word` has at least eight bytes. */
static bool may_start_suffix(const char *word, bool lacks_year)
{
    char first = word[0];
    if (first >= 'a' && first <= 'z')
        return first == 'a' || first == 'p' || first == 'u' || first == 'g' || first == 'z';
    if (memcmp(word, "INFO ", 5) == 0 || memcmp(word, "DEBUG ", 6) == 0)
        return false;
    if (first == '[')
        return word[1] == '+' || word[1] == '-';
    return first != '{' && (lacks_year || !is_digit(first));
}

bool written_time_may_go_on(const struct written_time *time, struct text text,
                            const struct table *words)
{
    /* Most lines go on with a bracket, a level or a word in lower case. */
    if (text.length > 8 && text.data[0] == ' ' && !may_start_suffix(text.data + 1, time->year == 0))
        return false;
    struct scan scan = scan_of(text, words);
    scan.time.year = time->year;
    scan.time.zone = time->zone;
    scan.time.has_offset = time->has_offset;
    scan.has_month_name = true;
    return take_suffix(&scan);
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
        take_any_fraction(&scan);
    *time = scan.time;
    time->length = (size_t)(scan.at - text.data);
    return !is_letter(peek(&scan, 0));
}

static struct time_word *add_word(struct table *words, struct text key)
{
    words->value_size = sizeof(struct time_word);
    return table_value(words, table_add(words, key, NULL));
}

void time_words_add_name(struct table *words, struct text name, int month_or_0)
{
    char key[NAME_LENGTH_MAX];
    struct scan scan = scan_of(name, words);
    struct time_word *word = add_word(words, take_letters(&scan, key));
    word->is_weekday |= month_or_0 == 0;
    word->month = word->month ?: (uint8_t)month_or_0;
}

bool time_words_add_zone(struct table *words, struct text definition)
{
    struct scan scan = scan_of(definition, words);
    struct time_word zone = {0};
    while (is_letter(peek(&scan, 0)))
        scan.at++;
    struct text name = {definition.data, (size_t)(scan.at - definition.data)};
    if (name.length < 3 || name.length > 5 || name.data[0] > 'Z' || !take(&scan, '='))
        return false;
    do {
        if (zone.offset_count == ZONE_MEANINGS_MAX || !take_offset(&scan, true))
            return false;
        zone.offsets[zone.offset_count++] = scan.time.offset;
    } while (take(&scan, '/'));
    struct time_word *word = add_word(words, name);
    if (word->offset_count == 0)
        *word = zone;
    return scan.at == scan.end;
}
