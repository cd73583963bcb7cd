/*
 * How the lines of one log become events: the keys of weave-log(5) that say nothing of where the
 * lines come from. Its regular expressions have scratch space, so one thread at a time uses it.
 */
#pragma once

#include "metrics/config/config.h"
#include "metrics/util/encoding.h"
#include "metrics/log/zone.h"
#include "metrics/util/regex.h"

/* For config_check_keys(): those for the contents of an entry, and for finding entries in bytes. */
#define LOG_CONTENT_KEYS \
    "format", "pattern+", "timezone", "time_format", "time_field", "start_pattern", "end_pattern", \
        "span_key", "span_timeout"
#define LOG_SPLITTING_KEYS "encoding", "join", "entry_pattern"

enum log_syntax {
    SYNTAX_AUTO,
    SYNTAX_PLAIN,
    SYNTAX_JSON,
    SYNTAX_LOGFMT
};

/* Which lines belong to the entry before them. */
enum log_join {
    JOIN_NONE,
    JOIN_INDENTED,
    JOIN_UNTIMED,
    JOIN_UNMATCHED /* by entry_pattern */
};

/* All zeros is the default. */
struct log_format {
    enum log_syntax syntax;
    enum log_join join;
    enum encoding encoding;
    bool has_encoding;
    bool ignores_times;

    struct regex **patterns;
    size_t pattern_count;
    struct regex *entry_pattern;

    char *time_format, *time_field;
    struct zone *zone;

    struct regex *start_pattern, *end_pattern;
    char *span_key;
    int64_t span_timeout;
};

/* Adds the file of the time zone database that has this name, such as Europe/Paris. */
typedef bool log_zone_loader(const char *name, struct buffer *contents);

/* Leaves other keys to the caller, who clears `format` whether or not this succeeds. */
bool log_format_read(struct log_format *format, const struct config_section *section,
                     log_zone_loader *load_zone, struct error *error);
void log_format_clear(struct log_format *format);
