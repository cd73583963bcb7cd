#include "metrics/log/time_suffix.h"

#include "metrics/log/calendar.h"
#include "metrics/log/time_scan.h"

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

/* PM, p.m., p. m. or μ.μ. The functions down to time_take_zone() take nothing when they fail. */
bool time_take_half_day(struct scan *scan)
{
    const char *start = scan->at;
    bool is_am = take(scan, 'a') || take(scan, 'A') || take_text(scan, TEXT("π"));
    if (is_am || take(scan, 'p') || take(scan, 'P') || take_text(scan, TEXT("μ"))) {
        bool has_dots = take(scan, '.');
        while (has_dots && take_blank(scan))
            continue;
        if (take_word(scan, TEXT("m")) ||
            (take_text(scan, TEXT("μ")) && peek(scan, 0) != '\xce' && peek(scan, 0) != '\xcf')) {
            scan->at += has_dots && peek(scan, 0) == '.';
            scan->hours = is_am ? HOURS_AM : HOURS_PM;
            return true;
        }
    }
    scan->at = start;
    return false;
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

static const struct time_word *look_up_zone(const struct scan *scan, struct text key)
{
    const struct time_word *known = look_up(scan->words, key);
    return known && known->offset_count > 0 ? known : NULL;
}

/* Pacific Standard Time, whether or not it is known. The table has _ for its blanks. */
static bool take_long_zone(struct scan *scan)
{
    static const struct text endings[] = {TEXT("_Standard_Time"), TEXT("_Daylight_Time"),
                                          TEXT("_Summer_Time"), TEXT("_Universal_Time"),
                                          TEXT("_Mean_Time")};
    char key[ZONE_NAME_MAX];
    for (size_t length = 0; length < sizeof key; length++) {
        char c = peek(scan, (ptrdiff_t)length);
        bool ends_word = !is_letter(c) && c != '.';
        for (size_t i = 0;
             ends_word && length > 0 && key[length - 1] == 'e' && i < COUNT_OF(endings); i++) {
            if (length <= endings[i].length ||
                memcmp(key + length - endings[i].length, endings[i].data, endings[i].length) != 0)
                continue;
            scan->time.abbreviation = look_up_zone(scan, (struct text){key, length});
            scan->time.zone = (struct text){scan->at, length};
            scan->at += length;
            return true;
        }
        if (ends_word && (c != ' ' || count_capitals(scan, (ptrdiff_t)length + 1) != 1))
            break;
        key[length] = ends_word ? '_' : c;
    }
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
        scan->time.abbreviation = look_up_zone(scan, word);
    }
    if (!scan->time.has_zone_name && !scan->time.abbreviation)
        return (c == '.' || count_capitals(scan, (ptrdiff_t)word.length + 1) == 1) &&
               count_capitals(scan, 0) == 1 && take_long_zone(scan);
    scan->time.zone = word;
    scan->at += word.length;
    return true;
}

bool time_take_zone(struct scan *scan)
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
bool time_take_any_zone(struct scan *scan)
{
    const char *start = scan->at;
    if (time_take_zone(scan))
        return true;
    while (is_letter(peek(scan, 0)))
        scan->at++;
    scan->time.zone = (struct text){start, (size_t)(scan->at - start)};
    return scan->at > start;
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
    if (!time_take_zone(scan))
        return false;
    if ((scan->habit.usual & PART_ZONE) ||
        !may_start_message((struct text){start, (size_t)(scan->at - start)}))
        return true;
    scan->time.second_digits = NULL;
    if (!starts_prose(scan))
        return true;
    scan->time.parts |= PART_ZONE;
    scan->time.doubtful |= PART_ZONE;
    scan->time.has_offset = false;
    scan->time.abbreviation = NULL;
    scan->time.zone.length = 0;
    scan->at = start;
    return false;
}

/* Like most zones, these end in T. */
static bool is_common_word(struct text word)
{
    static const char words[] =
        " GET PUT POST SET TEST START INIT AUDIT EVENT EXIT QUIT HIT OUT NET NOT "
        "SENT WAIT HOST PORT LIST ROOT BOOT INPUT RESET ABORT MQTT REST JWT ";
    const char *found = memmem(words, sizeof words, word.data, word.length);
    return (found && found[-1] == ' ' && found[word.length] == ' ') || may_start_message(word) ||
           level_of_word(word) != LEVEL_NONE;
}

/* "cest", or a word like those of zones. Only the file's other lines can show that it is one. */
static bool take_odd_zone(struct scan *scan)
{
    char capitals[sizeof "ACWST"];
    struct text key = {capitals, 0};
    char c;
    while (is_letter(c = peek(scan, (ptrdiff_t)key.length)) && key.length < sizeof capitals)
        capitals[key.length++] = (char)(c & ~0x20);
    if (key.length < 3 || key.length == sizeof capitals || !strchr(" \t]:,|", c) ||
        scan->time.year == 0)
        return false;
    const struct time_word *known = look_up_zone(scan, key);
    if (!(known || (count_capitals(scan, 0) == key.length && capitals[key.length - 1] == 'T')) ||
        is_common_word(key))
        return false;
    scan->time.parts |= PART_ODD_ZONE;
    if (!(scan->habit.usual & PART_ODD_ZONE))
        return false;
    scan->time.abbreviation = known;
    scan->time.zone = (struct text){scan->at, key.length};
    scan->at += key.length;
    return true;
}

/* (CET), (UTC+01:00) or [+0100]. A word in square brackets is a tag, and (+10) a count. */
static bool take_bracketed_zone(struct scan *scan)
{
    char open = peek(scan, 0), first = peek(scan, 1);
    if (open != '(' && (open != '[' || (first != '+' && first != '-')))
        return false;
    struct scan inner = *scan;
    struct text zone = {++inner.at, 0};
    if (!time_take_zone(&inner))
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
        time_take_any_fraction(scan);
    return true;
}

/* Between the time and the year, as date(1) has it, a word like those of zones is one. */
static bool take_zone_before_year(struct scan *scan)
{
    struct text zone = {scan->at, count_capitals(scan, 0)};
    scan->at += zone.length;
    if (zone.length < 3 || zone.length > 5 || zone.data[zone.length - 1] != 'T' ||
        !take_blanks(scan) || !take_late_year(scan))
        return false;
    scan->time.zone = zone;
    return true;
}

/* What may follow any time: AM or PM, a zone, and after a month's name the year. Or else 0. */
static unsigned take_suffix(struct scan *scan)
{
    const struct written_time *time = &scan->time;
    bool lacks_zone = !time->has_offset && time->zone.length == 0;
    bool lacks_year = time->year == 0 && scan->has_month_name;
    if (!lacks_zone && !lacks_year)
        return 0;
    const char *start = scan->at;
    bool is_separate = take_blanks(scan);
    const char *word = scan->at;
    if (scan->hours == HOURS_24 && time->hour <= 12 && lacks_zone && time_take_half_day(scan))
        return PART_HALF_DAY;
    if (lacks_zone && (is_separate ? take_bracketed_zone(scan) || take_separate_zone(scan)
                                   : time_take_zone(scan)))
        return PART_ZONE;
    if (lacks_zone && is_separate && (scan->habit.lacking & PART_ODD_ZONE) == 0 &&
        take_odd_zone(scan))
        return PART_ODD_ZONE;
    if (is_separate && lacks_year &&
        (is_digit(peek(scan, 0)) ? take_late_year(scan)
                                 : lacks_zone && word == start + 1 && take_zone_before_year(scan)))
        return PART_YEAR;
    scan->at = start;
    return 0;
}

/* A part that the file's stamps lack is the message's, unless it is plainly still in the stamp. */
void time_take_suffixes(struct scan *scan)
{
    struct scan ahead = *scan;
    bool is_unusual = false;
    for (unsigned part; (part = take_suffix(&ahead));) {
        ahead.time.parts |= (uint8_t)part;
        if (part & scan->habit.usual)
            is_unusual = false;
        else if (part & scan->habit.lacking)
            is_unusual |= take_blanks(&(struct scan){.at = scan->at, .end = scan->end});
        if (!is_unusual)
            *scan = ahead;
    }
    char next = peek(&ahead, 0);
    if (!is_unusual || next == ']' || next == '|' || (next == ' ' && peek(&ahead, 1) == '[') ||
        level_follows(&ahead))
        *scan = ahead;
    else
        scan->time.defies_habit = true;
    if (is_unusual)
        scan->time.second_digits = NULL;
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
    scan.habit = (struct stamp_habit){.usual = PART_ZONE, .lacking = PART_ODD_ZONE};
    return take_suffix(&scan) != 0;
}

bool time_words_add_zone(struct table *words, struct text definition)
{
    struct scan scan = scan_of(definition, words);
    struct time_word zone = {0};
    while (is_letter(peek(&scan, 0)) || peek(&scan, 0) == '_')
        scan.at++;
    struct text name = {definition.data, (size_t)(scan.at - definition.data)};
    if (name.length < 3 || (name.length > 5 && !memchr(name.data, '_', name.length)) ||
        name.data[0] > 'Z' || !take(&scan, '='))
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
