/*
 * Globs over UTF-8: * is any text, ? any character, [a-z], [!a-z] and [[:digit:]] are sets, and a
 * backslash makes the next character plain. Unlike fnmatch(), this needs no locale, allocation or
 * NUL, and links nothing, so traced programs use it too.
 */
#pragma once

#include "metrics/util/text.h"

/* Takes a character off `text`, as a number that sorts as the character does. */
static inline uint32_t glob_take_character(struct text *text)
{
    uint32_t bytes = (uint8_t)text->data[0];
    size_t length = 1;

    while (length < min_size(text->length, 4) && (text->data[length] & 0xc0) == 0x80)
        bytes = bytes << 8 | (uint8_t)text->data[length++];
    *text = text_after(*text, length);
    return bytes;
}

static inline uint32_t glob_take_literal(struct text *glob)
{
    *glob = text_after(*glob, glob->length > 1 && glob->data[0] == '\\');
    return glob_take_character(glob);
}

/* Takes [:digit:] or the like off `glob`, and sets `*found` if `c` is of that class. */
static inline bool glob_take_class(struct text *glob, uint32_t c, bool *found)
{
    static const struct {
        char name[11], ranges[9];
    } classes[] = {
        {"[:alnum:]", "09AZaz"},
        {"[:alpha:]", "AZaz"},
        {"[:blank:]", "\t\t  "},
        {"[:digit:]", "09"},
        {"[:graph:]", "!~"},
        {"[:lower:]", "az"},
        {"[:print:]", " ~"},
        {"[:punct:]", "!/:@[`{~"},
        {"[:space:]", "\t\r  "},
        {"[:upper:]", "AZ"},
        {"[:cntrl:]", "\1\37\177\177"},
        {"[:xdigit:]", "09AFaf"},
    };

    for (size_t i = 0; glob->data[0] == '[' && i < COUNT_OF(classes); i++) {
        if (!text_starts_with(*glob, text_of(classes[i].name)))
            continue;
        for (const char *range = classes[i].ranges; *range; range += 2)
            *found |= c >= (uint8_t)range[0] && c <= (uint8_t)range[1];
        *glob = text_after(*glob, strlen(classes[i].name));
        return true;
    }
    return false;
}

enum glob_element {
    GLOB_DIFFERS,
    GLOB_MATCHES,
    GLOB_INVALID /* a set with a range that runs backwards, or with an unknown class */
};

/* Takes one element, other than a star, off `glob`, and compares `c` with it. */
static inline enum glob_element glob_take_element(struct text *glob, uint32_t c, int64_t *steps)
{
    struct text set = text_after(*glob, 1);
    bool is_any = glob->data[0] == '?', found = false, is_valid = true;
    bool negated = set.length > 0 && (set.data[0] == '!' || set.data[0] == '^');

    set = text_after(set, negated);
    for (const char *first = set.data; glob->data[0] == '[' && set.length > 0; --*steps) {
        if (set.data[0] == ']' && set.data > first) {
            *glob = text_after(set, 1);
            is_valid &= set.data[-1] != ':' || !memmem(first, set.data - first - 1, "[:", 2);
            return !is_valid ? GLOB_INVALID : found != negated ? GLOB_MATCHES : GLOB_DIFFERS;
        }
        if (glob_take_class(&set, c, &found))
            continue;
        uint32_t low = glob_take_literal(&set), high = low;
        if (set.length > 1 && set.data[0] == '-' && set.data[1] != ']') {
            set = text_after(set, 1);
            high = glob_take_literal(&set);
        }
        found |= c >= low && c <= high;
        is_valid &= low <= high;
    }
    /* A bracket that never closes is plain. */
    return glob_take_literal(glob) == c || is_any ? GLOB_MATCHES : GLOB_DIFFERS;
}

static inline bool glob_is_valid(struct text glob)
{
    while (glob.length > 0)
        if (glob_take_element(&glob, 0, &(int64_t){0}) == GLOB_INVALID)
            return false;
    return true;
}

/* The plain text that starts `glob`. */
static inline struct text glob_plain_start(struct text glob)
{
    size_t length = 0;

    while (length < glob.length && glob.data[length] != '*' && glob.data[length] != '?' &&
           glob.data[length] != '[' && glob.data[length] != '\\')
        length++;
    return (struct text){glob.data, length};
}

/* Whether all of `subject` matches. It gives up when `*steps` goes below 0. A glob of stars and
 * plain text takes linear time, and no more steps than twice its length. */
static inline bool glob_match_within(struct text glob, struct text subject, int64_t *steps)
{
    struct text after_star = {0}, untried = {0};

    while (--*steps >= 0) {
        if (glob.length > 0 && glob.data[0] == '*') {
            after_star = text_after(glob, 1);
            untried = subject;
        } else if (subject.length == 0) {
            return glob.length == 0;
        } else if (glob.length > 0 &&
                   glob_take_element(&glob, glob_take_character(&subject), steps) == GLOB_MATCHES) {
            continue;
        } else if (after_star.data) {
            glob_take_character(&untried);
        } else {
            return false;
        }
        /* The last star takes as little as it can, which leaves the most for what follows. */
        struct text plain = glob_plain_start(after_star);
        if (plain.length > untried.length)
            return false;
        if (plain.length == after_star.length)
            return text_equal(text_after(untried, untried.length - plain.length), plain);
        const char *place =
            plain.length ? memmem(untried.data, untried.length, plain.data, plain.length) : NULL;
        if (plain.length > 0 && !place)
            return false;
        untried = place ? text_after(untried, place - untried.data) : untried;
        *steps -= (int64_t)plain.length;
        glob = text_after(after_star, plain.length);
        subject = text_after(untried, plain.length);
    }
    return false;
}

static inline bool glob_match(struct text glob, struct text subject)
{
    return glob_match_within(glob, subject, &(int64_t){INT64_MAX});
}
