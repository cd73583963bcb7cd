/* Takes the words and numbers of a written time off a text, one by one. */
#pragma once

#include "metrics/event/level.h"
#include "metrics/log/ascii.h"
#include "metrics/log/time_parts.h"

enum {
    YEAR_MAX = 2261, /* of what int64_t holds in nanoseconds */
    NAME_LENGTH_MAX = 24,
    ZONE_NAME_MAX = 48
};

struct scan {
    const char *start, *at, *end;
    const struct table *words;
    struct written_time time;
    struct stamp_habit habit;
    bool has_month_name;
    enum {
        HOURS_24,
        HOURS_AM,
        HOURS_PM
    } hours;
};

static inline struct scan scan_of(struct text text, const struct table *words)
{
    return (struct scan){text.data, text.data, text.data + text.length, .words = words};
}

static inline char peek(const struct scan *scan, ptrdiff_t ahead)
{
    return scan->end - scan->at > ahead ? scan->at[ahead] : '\0';
}

static inline bool take(struct scan *scan, char c)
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
static inline bool take_blanks(struct scan *scan)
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

static inline bool take_year(struct scan *scan, int *year)
{
    return take_number(scan, 4, 4, YEAR_MAX, year) && *year >= 1970;
}

static inline size_t count_capitals(const struct scan *scan, ptrdiff_t from)
{
    ptrdiff_t at = from;
    while (peek(scan, at) >= 'A' && peek(scan, at) <= 'Z')
        at++;
    return (size_t)(at - from);
}

/* After one separator. */
static inline bool level_follows(const struct scan *scan)
{
    size_t length = count_capitals(scan, 1);
    return length > 2 && level_of_word((struct text){scan->at + 1, length}) != LEVEL_NONE;
}

static inline const struct time_word *look_up(const struct table *words, struct text word)
{
    uint32_t number = table_find(words, word);
    return number == TABLE_NONE ? NULL : table_value(words, number);
}

static inline struct time_word *add_word(struct table *words, struct text key)
{
    words->value_size = sizeof(struct time_word);
    return table_value(words, table_add(words, key, NULL));
}

bool time_take_fraction(struct scan *scan);
void time_take_any_fraction(struct scan *scan);
