#include "metrics/log/prefix.h"

#include "metrics/log/ascii.h"
#include "metrics/log/logfmt.h"

#include <endian.h>

enum {
    PARTS_BEFORE_LEVEL_MAX = 6,
    PART_LENGTH_MAX = 120,
    SEARCH_AGAIN_BITS = 36 /* of a time in ns, which make about a minute */
};

/* Brackets and separators. */
static const bool decorates[256] = {
    [' '] = true, ['\t'] = true, ['['] = true, [']'] = true, ['('] = true,
    [')'] = true, ['"'] = true,  ['|'] = true, [':'] = true, ['-'] = true,
    [','] = true, [';'] = true,  ['<'] = true, ['>'] = true,
};

/* The length of the no-break space or colour that starts `text`, or 0. */
static size_t sequence_length(struct text text)
{
    if (text.data[0] == '\xc2')
        return text.length > 1 && text.data[1] == '\xa0' ? 2 : 0;
    const char *end = memchr(text.data, 'm', min_size(text.length, 24));
    return end ? (size_t)(end + 1 - text.data) : 0;
}

static inline struct text skip_decoration(struct text text)
{
    for (size_t at = 0, length;; at += length) {
        while (at < text.length && decorates[(uint8_t)text.data[at]])
            at++;
        struct text rest = text_after(text, at);
        if (at == text.length || (text.data[at] != '\xc2' && text.data[at] != '\033') ||
            (length = sequence_length(rest)) == 0)
            return rest;
    }
}

static inline size_t count_letters(struct text text)
{
    size_t count = 0;
    if (text.length >= sizeof(uint64_t)) {
        uint64_t word = le64toh(word_at(text.data));
        uint64_t lower = (word | EVERY_BYTE(0x20)) & EVERY_BYTE(0x7f);
        uint64_t others =
            (~(lower + EVERY_BYTE(0x80 - 'a')) | (lower + EVERY_BYTE(0x7f - 'z')) | word) &
            EVERY_BYTE(0x80);
        if (others)
            return (size_t)__builtin_ctzll(others) / 8;
        count = sizeof word;
    }
    while (count < text.length && is_letter(text.data[count]))
        count++;
    return count;
}

static bool is_in_capitals(struct text letters)
{
    for (size_t i = 0; i < letters.length; i++)
        if (letters.data[i] & 0x20)
            return false;
    return true;
}

/*
 * In "Trace written to disk" the word is prose. A level is in capitals or set off, as by ] or, if
 * it `is_first`, by :, by its colour or as a column. Returns what is left, if `text` starts with
 * one.
 */
static bool take_level(struct text *text, bool is_first, struct log_prefix *prefix)
{
    size_t length = count_letters(*text);
    struct text rest = text_after(*text, length);
    char next = rest.length > 0 ? rest.data[0] : ' ';
    bool is_set_off = next == ']' || next == '|' || next == '\t' || (is_first && next == '\033') ||
                      (is_first && (next == ':' || text_starts_with(rest, TEXT("  "))));
    bool stands_alone = !is_digit(next) && next != '=' && next != '_' && next != '.';
    if (length < 3 ||
        !(is_set_off || (stands_alone && is_in_capitals((struct text){text->data, length}))) ||
        (prefix->level = level_of_word((struct text){text->data, length})) == LEVEL_NONE)
        return false;
    *text = rest;
    return true;
}

/* A thread, a logger or a number may come first; but two words are prose, and = or { is data. */
static __attribute__((noinline)) struct text take_later_level(struct text from,
                                                              struct log_prefix *prefix)
{
    static const bool ends_part[256] = {[' '] = true, ['\t'] = true, ['|'] = true, [':'] = true,
                                        [','] = true, ['='] = true,  ['{'] = true, [']'] = true};
    struct text text = skip_decoration(from);
    for (int parts = 0, words = 0; parts <= PARTS_BEFORE_LEVEL_MAX && text.length > 0; parts++) {
        size_t length = count_letters(text), limit = min_size(text.length, PART_LENGTH_MAX);
        if (length > 2 && length + 1 < limit && text.data[length] == ' ' && (text.data[1] & 0x20) &&
            is_letter(text.data[length + 1]) && (text.data == from.data || text.data[-1] != '[')) {
            /* The usual case, in short. */
            if (++words > 1 || (text.data[length + 1] & 0x20))
                break;
            text = text_after(text, length + 1);
            continue;
        }
        if (take_level(&text, parts == 0, prefix))
            return text;
        size_t letters = length;
        const char *close =
            text.data > from.data && text.data[-1] == '[' ? memchr(text.data, ']', limit) : NULL;
        while (length < limit && !ends_part[(uint8_t)text.data[length]])
            length++;
        if (close)
            length = (size_t)(close - text.data);
        else if (length >= limit || text.data[length] == '=' || text.data[length] == '{' ||
                 (length == letters && ++words > 1))
            break;
        text = skip_decoration(text_after(text, length));
    }
    return from;
}

static inline struct text take_level_after_time(struct log_prefix_reader *reader, struct text text,
                                                struct log_prefix *prefix)
{
    if (text.length < sizeof(uint64_t))
        return take_later_level(text, prefix);
    uint64_t word = le64toh(word_at(text.data));
    struct seen_level *seen =
        &reader->seen_levels[(text.data[1] ^ text.data[2] * 2 ^ text.data[3]) &
                             (COUNT_OF(reader->seen_levels) - 1)];
    if (seen->mask != 0 && (word & seen->mask) == seen->word) {
        prefix->level = seen->level;
        return text_after(text, seen->end);
    }
    struct text rest = take_later_level(text, prefix);
    size_t end = text.length - rest.length;
    if (end > 0 && end < sizeof word && (text.data[end] != ' ' || !(text.data[end - 1] & 0x20))) {
        uint64_t mask = UINT64_MAX >> 8 * (sizeof word - end - 1);
        *seen = (struct seen_level){
            word & mask, mask, (uint32_t)end + decorates[(uint8_t)text.data[end]], prefix->level};
    }
    return rest;
}

/* Among lines with stamps, a time that could be data counts only if it fits in with them. */
static bool fits_in(const struct log_cursor *cursor, int64_t time)
{
    return !cursor->has_stamps || llabs(time / SECOND - cursor->last_time / SECOND) <= DAY_SECONDS;
}

static const struct time_formats *usual_formats(const struct timestamp_reader *times)
{
    return &times->format->known.any.time_formats;
}

static inline bool take_time(struct timestamp_reader *times, struct text *text,
                             struct log_prefix *prefix)
{
    size_t length = timestamp_read(times, usual_formats(times), *text, &prefix->time);
    prefix->has_time = prefix->is_stamp = length > 0;
    if (length == 0 && text->length > 0 && is_digit(text->data[0])) {
        length = timestamp_read_count(times, *text, &prefix->time);
        prefix->has_time = length > 0 && fits_in(times->cursor, prefix->time);
    }
    if (prefix->has_time)
        *text = text_after(*text, length);
    return prefix->has_time;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

size_t log_time_at(struct timestamp_reader *times, struct text line, unsigned column, int64_t *time)
{
    size_t limit = min_size(line.length, TIME_SEARCH_MAX);
    for (size_t at = 1, word = 0; at < limit; at++) {
        char c = line.data[at], before = line.data[at - 1];
        size_t length = 0;
        if (column != COLUMN_ANY) {
            if (is_blank(c) || !(is_blank(before) || before == ',') || ++word < column)
                continue;
            length = timestamp_read_count(times, text_after(line, at), time);
            return length ? at + length : 0;
        }
        if (decorates[(uint8_t)before] && before != '-' && before != ':' && !decorates[(uint8_t)c])
            length = timestamp_read(times, usual_formats(times), text_after(line, at), time);
        if (length > 0)
            return at + length;
    }
    return 0;
}

/* A configured format may start at any word. */
static struct text take_formatted(struct timestamp_reader *times, struct text line,
                                  struct log_prefix *prefix)
{
    for (size_t at = 0; at < min_size(line.length, TIME_SEARCH_MAX); at++) {
        if (at > 0 && (is_letter(line.data[at - 1]) || is_digit(line.data[at - 1])))
            continue;
        size_t length = timestamp_read(times, &times->format->time_formats, text_after(line, at),
                                       &prefix->time);
        prefix->has_time = prefix->is_stamp = length > 0;
        if (length > 0)
            return text_after(line, at + length);
    }
    return line;
}

/* For a line that does not start with its time. */
static __attribute__((noinline)) struct text take_level_and_time(struct timestamp_reader *times,
                                                                 struct text line,
                                                                 struct text start,
                                                                 struct log_prefix *prefix)
{
    struct log_prefix leading = {0};
    bool has_level = take_level(&start, true, &leading);
    struct text rest = skip_decoration(start);
    prefix->level = prefix->level ?: leading.level;
    if (times->format->time_formats.count > 0)
        rest = take_formatted(times, line, prefix);
    else if (has_level)
        take_time(times, &rest, prefix);
    return prefix->has_time ? rest : start;
}

/* Reads what `prefix` still lacks from the start of `text`. */
static inline __attribute__((always_inline)) void
read_usual(struct log_prefix_reader *reader, struct text text, struct log_prefix *prefix)
{
    struct timestamp_reader *times = &reader->times;
    if (!prefix->has_time) {
        struct text start = skip_decoration(text);
        /* An indented line belongs to the entry before it, whatever dates it holds. */
        bool may_start =
            times->format->time_formats.count == 0 &&
            (start.data == text.data || !is_blank(text.data[0]) || !times->cursor->has_stamps);
        if (may_start && take_time(times, &start, prefix)) {
            prefix->is_stamp &= !is_blank(text.data[0]);
            text = start;
        } else {
            text = take_level_and_time(times, text, start, prefix);
        }
    }
    if (prefix->has_time && prefix->level == LEVEL_NONE)
        text = take_level_after_time(reader, text, prefix);
    prefix->rest = skip_decoration(text);
}

bool log_matches(struct log_notices *notices, struct regex *regex, struct text subject)
{
    enum regex_result result = regex_match(regex, subject);
    if (result == REGEX_ABANDONED)
        LOG_NOTICE_ONCE(
            notices, DOUBT_MATCH,
            "a pattern was abandoned as too much work on a line of %zu bytes, which is "
            "read as if it did not match; start the pattern with ^, and nest no repeats",
            subject.length);
    return result == REGEX_YES;
}

/* False if what should be the time is none. */
static bool read_time_group(struct timestamp_reader *times, struct text written,
                            struct log_prefix *prefix)
{
    const struct known_format *format = prefix->format;
    prefix->has_time = timestamp_of_field(
        times, format->time_formats.count ? &format->time_formats : usual_formats(times),
        &(struct field){.type = FIELD_STRING, .string = written}, &prefix->time);
    prefix->is_stamp = !format->is_fallback;
    if (format->is_fallback)
        return prefix->has_time && fits_in(times->cursor, prefix->time);
    return prefix->has_time || times->format->time_formats.count > 0;
}

/* Leaves `result` alone unless the line has the pattern. */
static bool read_pattern(struct log_prefix_reader *reader, const struct known_format *format,
                         const struct known_pattern *pattern, struct text line,
                         struct log_prefix *result)
{
    if (!log_matches(reader->times.notices, pattern->regex, line))
        return false;
    struct log_prefix prefix = {.format = format, .pattern = pattern, .rest = line};
    struct text part;
    struct field number;
    if (known_group(pattern, GROUP_TIME, &part) && !read_time_group(&reader->times, part, &prefix))
        return false;
    bool has_level = known_group(pattern, GROUP_LEVEL, &part);
    enum level level =
        has_level ? known_level(&reader->times.format->known, format, part) : LEVEL_NONE;
    if (known_group(pattern, GROUP_PRIORITY, &part) && json_read_number(part, &number) > 0)
        level = level_of_priority((unsigned)number.integer);
    prefix.level = level;
    bool has_payload = known_group(pattern, GROUP_PAYLOAD, &prefix.rest);
    if (has_payload || !prefix.has_time)
        read_usual(reader, prefix.rest, &prefix);
    else if (line.data[0] != '{')
        prefix.rest.length = 0;
    if (has_level)
        prefix.level = level;
    *result = prefix;
    return true;
}

static bool read_format(struct log_prefix_reader *reader, size_t index, struct text line,
                        struct log_prefix *prefix)
{
    const struct known_format *format = &reader->times.format->known.formats.items[index];
    struct log_cursor *cursor = reader->times.cursor;
    bool is_expected = cursor->format == index + 1 || reader->times.format->only == format;
    for (size_t i = 0; !format->wraps && i < format->patterns.count; i++) {
        const struct known_pattern *pattern = &format->patterns.items[i];
        if ((is_expected || !pattern->is_loose) &&
            read_pattern(reader, format, pattern, line, prefix)) {
            if (!format->is_fallback) {
                cursor->format = (uint8_t)(index + 1);
                cursor->misses = 0;
            }
            return true;
        }
    }
    return false;
}

/* The format that the section names; or else the user's own, and the one that the file has had. */
static __attribute__((noinline)) bool read_expected(struct log_prefix_reader *reader,
                                                    struct text line, struct log_prefix *prefix)
{
    const struct log_format *settings = reader->times.format;
    const struct known_formats *known = &settings->known;
    size_t last = reader->times.cursor->format;
    if (settings->syntax == SYNTAX_PLAIN)
        return false;
    if (settings->only)
        return read_format(reader, (size_t)(settings->only - known->formats.items), line, prefix);
    for (size_t i = 0; i < known->own_count; i++)
        if (!known->formats.items[i].is_fallback && read_format(reader, i, line, prefix))
            return true;
    return last > known->own_count && last <= known->formats.count &&
           read_format(reader, last - 1, line, prefix);
}

static bool search_formats(struct log_prefix_reader *reader, bool fallbacks, struct text line,
                           struct log_prefix *prefix)
{
    const struct log_format *settings = reader->times.format;
    const struct known_formats *known = &settings->known;
    size_t tried = reader->times.cursor->format;
    if (!fallbacks && (settings->only || settings->syntax == SYNTAX_PLAIN))
        return false;
    for (size_t i = fallbacks ? 0 : known->own_count; i < known->formats.count; i++)
        if (known->formats.items[i].is_fallback == fallbacks && (fallbacks || i + 1 != tried) &&
            read_format(reader, i, line, prefix))
            return true;
    return false;
}

/* After enough lines that fit no format, a file is taken to have none. */
static __attribute__((noinline)) void search_timed(struct log_prefix_reader *reader,
                                                   struct text line, struct log_prefix *prefix)
{
    struct log_cursor *cursor = reader->times.cursor;
    if (search_formats(reader, false, line, prefix) || cursor->misses == MISSES_MAX)
        return;
    if (++cursor->misses == MISSES_MAX && cursor->format != 0)
        cursor->format = cursor->misses = 0;
}

/* Whether a line is worth a search for a format that has its time. */
static bool may_hold_time(struct text line)
{
    const char *end = line.data + min_size(line.length, TIME_SEARCH_MAX) - 1;
    if (is_digit(line.data[0]) || line.data[0] == '<' || line.data[0] == '[')
        return true;
    for (const char *at = line.data; (at = memchr(at, ':', (size_t)(end - at))); at++)
        if (at > line.data && is_digit(at[-1]) && is_digit(at[1]))
            return true;
    return false;
}

static __attribute__((noinline)) void search_untimed(struct log_prefix_reader *reader,
                                                     struct text line, struct log_prefix *prefix)
{
    struct timestamp_reader *times = &reader->times;
    unsigned column = times->cursor->time_column;
    /* Among lines with times, one that is indented has none, and logfmt has its own in a field. */
    if (times->cursor->has_stamps && column == 0 &&
        (is_blank(line.data[0]) || logfmt_may_start(line)))
        return;
    if (!prefix->format && (may_hold_time(line) || (column != 0 && times->cursor->format == 0)) &&
        !search_formats(reader, false, line, prefix) && column == 0)
        search_formats(reader, true, line, prefix);
    size_t end = column == 0 || prefix->has_time || times->format->time_formats.count > 0 ||
                         line.data[0] == '\t'
                     ? 0
                     : log_time_at(times, line, column, &prefix->time);
    if (end == 0)
        return;
    prefix->has_time = true;
    if (!prefix->format)
        read_usual(reader, text_after(line, end), prefix);
    if (column != COLUMN_ANY)
        LOG_NOTICE_ONCE(
            times->notices, DOUBT_COLUMN,
            "the number in column %u is read as the time since 1970; if it is something "
            "else, set time_format, or a pattern with the group time",
            column + 1);
}

static __attribute__((noinline)) void read_any(struct log_prefix_reader *reader, struct text line,
                                               struct log_prefix *prefix)
{
    const struct log_cursor *cursor = reader->times.cursor;
    *prefix = (struct log_prefix){.rest = line};
    if (line.length == 0)
        return;
    if ((cursor->format != 0 || reader->times.format->expects_format) &&
        read_expected(reader, line, prefix)) {
        if (!prefix->has_time && line.data[0] != '{')
            search_untimed(reader, line, prefix);
        return;
    }
    if (line.data[0] == '{' &&
        (text_starts_with(line, TEXT("{\"")) || text_starts_with(line, TEXT("{ \"")))) {
        if (cursor->misses < MISSES_MAX)
            search_timed(reader, line, prefix);
        return;
    }
    read_usual(reader, line, prefix);
    if (!prefix->has_time)
        search_untimed(reader, line, prefix);
    else if (cursor->misses < MISSES_MAX || (prefix->time ^ cursor->last_time) >> SEARCH_AGAIN_BITS)
        search_timed(reader, line, prefix);
}

void log_prefix_read(struct log_prefix_reader *reader, struct text line, struct log_prefix *prefix)
{
    struct timestamp_reader *times = &reader->times;
    /* Most lines of a file that has no known format start in the minute of the line before. */
    size_t length =
        times->cursor->misses < MISSES_MAX || times->format->expects_format
            ? 0
            : timestamp_read_same_minute(times, usual_formats(times), line, &prefix->time);
    if (length == 0 || (prefix->time ^ times->cursor->last_time) >> SEARCH_AGAIN_BITS) {
        read_any(reader, line, prefix);
        return;
    }
    prefix->has_time = prefix->is_stamp = true;
    prefix->level = LEVEL_NONE;
    prefix->format = NULL;
    prefix->pattern = NULL;
    prefix->rest = skip_decoration(take_level_after_time(reader, text_after(line, length), prefix));
}
