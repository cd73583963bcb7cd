#include "metrics/log/prefix.h"

#include "metrics/log/ascii.h"

#include <endian.h>

enum {
    TIME_SEARCH_MAX = 160, /* how far into a line a time may start */
    LEVEL_LENGTH_MAX = 8
};

struct text log_level_name(unsigned severity)
{
    static const char *const names[] = {"emergency", "alert",  "critical", "error",
                                        "warning",   "notice", "info",     "debug"};
    return text_of(names[severity % COUNT_OF(names)]);
}

/* Brackets and separators. */
static const bool decorates[256] = {
    [' '] = true, ['\t'] = true, ['['] = true, [']'] = true, ['('] = true, [')'] = true,
    ['"'] = true, ['|'] = true,  [':'] = true, ['-'] = true, [','] = true, [';'] = true,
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

/* The functions that take a part return what is left. */

/* <PRIORITY> of syslog, and the version that RFC 5424 puts after it. */
static struct text take_priority(struct text text, struct log_prefix *prefix)
{
    unsigned priority = 0;
    size_t at = 1;
    if (text.length == 0 || text.data[0] != '<')
        return text;
    for (; at < text.length && at <= 3 && is_digit(text.data[at]); at++)
        priority = priority * 10 + (unsigned)(text.data[at] - '0');
    if (at == 1 || at == text.length || text.data[at++] != '>')
        return text;
    if (text.length - at >= 2 && memcmp(text.data + at, "1 ", 2) == 0)
        at += 2;
    prefix->level = log_level_name(priority);
    return text_after(text, at);
}

/* `word` has its first letter in the lowest byte. */
static inline const struct text *level_named(uint64_t word)
{
    static const struct {
        char spelling[LEVEL_LENGTH_MAX + 1];
        struct text level;
    } levels[] = {
        {"info", TEXT("info")},     {"debug", TEXT("debug")},     {"error", TEXT("error")},
        {"warn", TEXT("warning")},  {"warning", TEXT("warning")}, {"trace", TEXT("trace")},
        {"notice", TEXT("notice")}, {"err", TEXT("error")},       {"severe", TEXT("error")},
        {"fatal", TEXT("fatal")},   {"panic", TEXT("fatal")},     {"critical", TEXT("critical")},
        {"crit", TEXT("critical")}, {"alert", TEXT("alert")},     {"emerg", TEXT("emergency")},
    };
    for (size_t i = 0; i < COUNT_OF(levels); i++)
        if (le64toh(word_at(levels[i].spelling)) == word)
            return &levels[i].level;
    return NULL;
}

/* The first eight bytes, with the first in the lowest, and zeros for those that are lacking. */
static inline uint64_t first_word(struct text text)
{
    if (text.length >= sizeof(uint64_t))
        return le64toh(word_at(text.data));
    uint64_t word = 0;
    for (size_t i = 0; i < text.length; i++)
        word |= (uint64_t)(uint8_t)text.data[i] << 8 * i;
    return word;
}

static inline size_t count_leading_letters(uint64_t word)
{
    uint64_t lower = (word | EVERY_BYTE(0x20)) & EVERY_BYTE(0x7f);
    uint64_t others =
        (~(lower + EVERY_BYTE(0x80 - 'a')) | (lower + EVERY_BYTE(0x7f - 'z')) | word) &
        EVERY_BYTE(0x80);
    return others ? (size_t)__builtin_ctzll(others) / 8 : sizeof word;
}

/* In "Trace written to disk" the word is prose: a level is in capitals, or before ] or : */
static struct text take_level(struct text from, struct log_prefix *prefix)
{
    struct text text = skip_decoration(from);
    uint64_t word = first_word(text);
    size_t length = count_leading_letters(word);
    if (prefix->level.length > 0 || length == 0)
        return from;
    uint64_t case_bits = EVERY_BYTE(0x20) >> 8 * (sizeof word - length);
    word &= UINT64_MAX >> 8 * (sizeof word - length);
    char next = length < text.length ? text.data[length] : ' ';
    bool stands_alone =
        next == ' ' || !(is_letter(next) || is_digit(next) || next == '=' || next == '_');
    if (next != ']' && next != ':' && ((word & case_bits) || !stands_alone))
        return from;
    const struct text *level = level_named(word | case_bits);
    if (!level)
        return from;
    prefix->level = *level;
    return text_after(text, length);
}

static inline struct text take_time(struct timestamp_reader *times, struct text text,
                                    struct log_prefix *prefix)
{
    size_t length = timestamp_read(times, text, &prefix->time);
    prefix->has_time = length > 0;
    return text_after(text, length);
}

/* A configured format may start at any word. */
static struct text search_formatted(struct timestamp_reader *times, struct text line,
                                    struct log_prefix *prefix)
{
    struct text rest = line;
    for (size_t at = 0; at < min_size(line.length, TIME_SEARCH_MAX) && !prefix->has_time; at++)
        if (at == 0 || !(is_letter(line.data[at - 1]) || is_digit(line.data[at - 1])))
            rest = take_time(times, text_after(line, at), prefix);
    return rest;
}

/*
 * Further into a line, a date may be what the line is about. So look only where access logs have
 * it, in brackets, and leave plain numbers alone.
 */
static struct text search_bracketed(struct timestamp_reader *times, struct text text,
                                    struct log_prefix *prefix)
{
    const char *open = memchr(text.data, '[', min_size(text.length, TIME_SEARCH_MAX));
    if (!open)
        return text;
    struct text rest = take_time(times, text_after(text, (size_t)(open + 1 - text.data)), prefix);
    prefix->has_time &=
        rest.length > 0 && rest.data[0] == ']' && memchr(open, ':', (size_t)(rest.data - open));
    return rest;
}

/* For a line whose time is not at `start`, which is after any priority. */
static __attribute__((noinline)) struct text search_time(struct timestamp_reader *times,
                                                         struct text line, struct text start,
                                                         struct log_prefix *prefix)
{
    struct text text = take_level(start, prefix), rest = text;
    if (times->format)
        rest = search_formatted(times, line, prefix);
    else if (prefix->level.length > 0)
        rest = take_time(times, skip_decoration(text), prefix);
    if (!times->format && !prefix->has_time)
        rest = search_bracketed(times, text, prefix);
    return prefix->has_time ? rest : text;
}

static inline struct text take_level_after_time(struct log_prefix_reader *reader, struct text text,
                                                struct log_prefix *prefix)
{
    if (prefix->level.length > 0 || text.length < sizeof(uint64_t))
        return take_level(text, prefix);
    uint64_t word = first_word(text);
    if (reader->level_mask != 0 && (word & reader->level_mask) == reader->level_word) {
        prefix->level = reader->level;
        return text_after(text, reader->level_end);
    }
    struct text rest = take_level(text, prefix);
    size_t end = text.length - rest.length;
    if (end > 0 && end < sizeof word) {
        reader->level_mask = UINT64_MAX >> 8 * (sizeof word - end - 1);
        reader->level_word = word & reader->level_mask;
        reader->level_end = end;
        reader->level = prefix->level;
    }
    return rest;
}

void log_prefix_read(struct log_prefix_reader *reader, struct text line, struct log_prefix *prefix)
{
    struct timestamp_reader *times = &reader->times;
    prefix->time = 0;
    prefix->level = (struct text){0};
    struct text start = take_priority(line, prefix);
    struct text rest = take_time(times, skip_decoration(start), prefix);
    if (!prefix->has_time)
        rest = search_time(times, line, start, prefix);
    if (prefix->has_time)
        rest = take_level_after_time(reader, rest, prefix);
    prefix->rest = skip_decoration(rest);
}
