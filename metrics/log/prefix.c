#include "metrics/log/prefix.h"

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

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_letter(char c)
{
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

/* Brackets, separators and colours. */
static struct text skip_decoration(struct text text)
{
    static const bool decorates[256] = {
        [' '] = true, ['\t'] = true, ['['] = true, [']'] = true, ['('] = true, [')'] = true,
        ['"'] = true, ['|'] = true,  [':'] = true, ['-'] = true, [','] = true, [';'] = true,
    };
    size_t at = 0;
    for (; at < text.length; at++) {
        if (decorates[(unsigned char)text.data[at]])
            continue;
        if (text.data[at] == '\xc2' && at + 1 < text.length && text.data[at + 1] == '\xa0') {
            at++; /* a no-break space */
        } else if (text.data[at] == '\033') {
            const char *end = memchr(text.data + at, 'm', min_size(text.length - at, 24));
            if (!end)
                break;
            at = (size_t)(end - text.data);
        } else {
            break;
        }
    }
    return text_after(text, at);
}

/* <PRIORITY> of syslog, and the version that RFC 5424 puts after it. */
static void take_priority(struct log_prefix *prefix)
{
    struct text text = prefix->rest;
    unsigned priority = 0;
    size_t at = 1;
    if (text.length == 0 || text.data[0] != '<')
        return;
    for (; at < text.length && at <= 3 && is_digit(text.data[at]); at++)
        priority = priority * 10 + (unsigned)(text.data[at] - '0');
    if (at == 1 || at == text.length || text.data[at++] != '>')
        return;
    if (text.length - at >= 2 && memcmp(text.data + at, "1 ", 2) == 0)
        at += 2;
    prefix->level = log_level_name(priority);
    prefix->rest = text_after(text, at);
}

/* `word` has its first letter in the lowest byte. */
static struct text level_named(uint64_t word)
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
            return levels[i].level;
    return TEXT("");
}

/* In "Trace written to disk" the word is prose: a level is in capitals, or before ] or : */
static void take_level(struct log_prefix *prefix)
{
    struct text text = skip_decoration(prefix->rest);
    size_t length = 0;
    uint64_t word = 0;
    char cases = 0;
    for (; length < min_size(text.length, LEVEL_LENGTH_MAX) && is_letter(text.data[length]);
         length++) {
        word |= (uint64_t)(text.data[length] | 0x20) << 8 * length;
        cases |= text.data[length];
    }
    char next = length < text.length ? text.data[length] : ' ';
    bool in_capitals = !(cases & 0x20);
    if (prefix->level.length > 0 || length == 0 || is_letter(next) || is_digit(next) ||
        next == '=' || next == '_' || !(in_capitals || next == ']' || next == ':'))
        return;
    prefix->level = level_named(word);
    if (prefix->level.length > 0)
        prefix->rest = text_after(text, length);
}

static bool take_time(struct timestamp_reader *times, struct text from, struct log_prefix *prefix)
{
    prefix->has_time = timestamp_take(times, &from, &prefix->time);
    if (prefix->has_time)
        prefix->rest = from;
    return prefix->has_time;
}

/* A configured format may start at any word. */
static void search_formatted(struct timestamp_reader *times, struct text line,
                             struct log_prefix *prefix)
{
    for (size_t at = 0; at < min_size(line.length, TIME_SEARCH_MAX); at++)
        if ((at == 0 || !(is_letter(line.data[at - 1]) || is_digit(line.data[at - 1]))) &&
            take_time(times, text_after(line, at), prefix))
            return;
}

/*
 * Further into a line, a date may be what the line is about. So look only where access logs have
 * it, in brackets, and leave plain numbers alone.
 */
static void search_bracketed(struct timestamp_reader *times, struct log_prefix *prefix)
{
    struct text text = prefix->rest;
    const char *open = memchr(text.data, '[', min_size(text.length, TIME_SEARCH_MAX));
    if (!open)
        return;
    text = text_after(text, (size_t)(open + 1 - text.data));
    if (timestamp_take(times, &text, &prefix->time) && text.length > 0 && text.data[0] == ']' &&
        memchr(open, ':', (size_t)(text.data - open))) {
        prefix->has_time = true;
        prefix->rest = text;
    }
}

void log_prefix_read(struct timestamp_reader *times, struct text line, struct log_prefix *prefix)
{
    *prefix = (struct log_prefix){.rest = line};
    take_priority(prefix);
    if (!take_time(times, skip_decoration(prefix->rest), prefix)) {
        take_level(prefix);
        if (times->format)
            search_formatted(times, line, prefix);
        else if (prefix->level.length == 0 ||
                 !take_time(times, skip_decoration(prefix->rest), prefix))
            search_bracketed(times, prefix);
    }
    if (prefix->has_time)
        take_level(prefix);
    prefix->rest = skip_decoration(prefix->rest);
}
