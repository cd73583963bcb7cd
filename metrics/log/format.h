/*
 * How the lines of one log become events: the keys of weave-log(5) that say nothing of where the
 * lines come from. Its regular expressions have scratch space, so one thread at a time uses it.
 */
#pragma once

#include "metrics/log/known.h"
#include "metrics/util/encoding.h"
#include "metrics/log/zone.h"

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

struct log_format {
    enum log_syntax syntax;
    enum log_join join;
    enum encoding encoding;
    bool has_encoding;
    bool ignores_times;

    struct known_formats known;
    const struct known_format *only; /* of those, or NULL */
    bool expects_format; /* that one, or the user's own, which are tried on every line */

    bool is_simple; /* it has no setting that a line without JSON or logfmt must meet */

    struct regex **patterns;
    size_t pattern_count;
    struct regex *entry_pattern;

    struct time_formats time_formats; /* none, or the one of time_format */
    char *time_field;
    struct zone *zone;
    zone_loader *load_zone;

    struct regex *start_pattern, *end_pattern;
    char *span_key;
    int64_t span_timeout;
};

/*
 * `config` has the user's [format] sections, and `section` is one of its; either may be NULL.
 * Leaves other keys to the caller, who clears `format` whether or not this succeeds.
 */
bool log_format_read(struct log_format *format, const struct config *config,
                     const struct config_section *section, zone_loader *load_zone,
                     struct error *error);

/* Whether the section says how to read a line's time, which then beats the journal's or a
 * wrapping's. */
static inline bool log_format_has_own_time(const struct log_format *format)
{
    return format->time_formats.count > 0 || format->time_field;
}

void log_format_clear(struct log_format *format);
