/* A log's bytes under several settings: all are consumed, and every entry has sound fields. */
#include "metrics/event/event.h"
#include "metrics/log/parser.h"
#include "qa/fuzz/fuzz.h"

#include <stdlib.h>

static const char settings[] = "[log default]\n"
                               "timezone = CET-1CEST,M3.5.0,M10.5.0/3\n"
                               "[log joined]\n"
                               "join = untimed\n"
                               "format = logfmt\n"
                               "time_format = %d %b %I:%M %p\n"
                               "[log spans]\n"
                               "join = indented\n"
                               "pattern = ^(?<time>\\S+) (?<message>.*)\n"
                               "start_pattern = begin (?<key>\\S+)\n"
                               "end_pattern = end (?<key>\\S+) (?<status>\\S*)\n";

static void check_fields(struct text rest)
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

static void read_log(const struct log_format *format, struct text rest)
{
    struct log_parser *parser = log_parser_new(format);
    struct log_cursor cursor = {0};
    struct log_entry entry;
    log_parser_set_now(parser, 1736942400 * SECOND);
    log_parser_set_file(parser, rest.length % 2 ? "/var/log/app.log" : NULL);
    log_looks_shredded(rest);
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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct log_format formats[3];
    static struct config *config;
    struct error error;
    if (!config) {
        config = config_parse("settings", text_of(settings), &error);
        for (size_t i = 0; i < COUNT_OF(formats); i++)
            if (!log_format_read(&formats[i], &config->sections[i], NULL, &error))
                abort();
    }
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        read_log(&formats[i], (struct text){(const char *)data, size});
    return 0;
}
