/* Reads a log: all its bytes must be consumed, and every entry must have sound fields. */
#pragma once

#include "metrics/event/event.h"
#include "metrics/log/parser.h"

#include <stdlib.h>

static inline void check_fields(struct text rest)
{
    struct field field, twin;
    if (rest.length > EVENT_FIELDS_MAX)
        abort();
    while (fields_next(&rest, &field))
        if (fields_find(rest, field.key, &twin))
            abort();
    if (rest.length > 0)
        abort();
}

static inline struct text rest_of_log(void *log, uint64_t offset)
{
    return text_after(*(struct text *)log, offset);
}

/* Every name is that of a zone whose file is empty. */
static inline bool load_any_zone(const char *name, struct buffer *contents)
{
    (void)name;
    (void)contents;
    return true;
}

static inline void read_log(const struct log_format *format, struct text rest)
{
    struct log_parser *parser = log_parser_new(format);
    struct log_cursor cursor = {0};
    struct log_entry entry;
    log_parser_set_now(parser, 1736942400 * SECOND);
    log_parser_set_file(parser, rest.length % 2 ? "/var/log/app.log" : NULL);
    log_looks_shredded(rest);
    log_compression(rest);
    struct text log = rest;
    log_parser_survey(
        parser, &cursor,
        &(struct log_window){0, {log.data, log.length / 2}, false, rest_of_log, &log});
    while (rest.length > 0) {
        struct text half = {rest.data, rest.length / 2};
        size_t size = log_parser_take(parser, &cursor, half, SEQUEL_ANY, &entry);
        if (size == 0)
            size = log_parser_take(parser, &cursor, rest, SEQUEL_NONE, &entry);
        if (size == 0 || size > rest.length)
            abort();
        check_fields(entry.fields);
        rest = text_after(rest, size);
    }
    log_parser_free(parser);
}
