/* Lines of key=value pairs, with values in double quotes where they hold blanks. */
#pragma once

#include "metrics/event/fields.h"

/* False if the first word of `line` is sure to lack the = that it would need. */
static inline bool logfmt_may_start(struct text line)
{
    size_t at = 0;
    while (line.length - at >= sizeof(uint64_t) && !word_has_byte(word_at(line.data + at), '=')) {
        if (word_has_byte(word_at(line.data + at), ' '))
            return false;
        at += sizeof(uint64_t);
    }
    while (at < line.length && line.data[at] != '=' && line.data[at] != ' ')
        at++;
    return at < line.length && line.data[at] == '=';
}

/*
 * Sets the empty `fields`; of a repeated key it keeps the first. With `flags`, a word without a
 * value is true. If `line` is anything else the result is false, and `fields` is empty.
 */
bool logfmt_to_fields(struct text line, bool flags, struct buffer *fields, struct buffer *scratch);

/* As fields_add_guessed(), but -0 stays text. */
void log_add_value(struct buffer *fields, struct text key, struct text value);
