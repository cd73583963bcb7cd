/* What parser.c and survey.c share. */
#pragma once

#include "metrics/log/content.h"
#include "metrics/log/wrapping.h"

struct log_parser {
    struct log_content content;
    struct log_unwrapper unwrapper;
    struct log_cursor whole_entries; /* for log_parser_read() */
    struct buffer converted;         /* the last line, as UTF-8 */
    struct buffer joined;
    struct buffer marks; /* fields that say how an entry was wrapped, and how it ended */
};
