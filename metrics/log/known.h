/*
 * The formats that are recognised without a setting: the user's [format] sections, and then those
 * of formats.conf. Their regular expressions have scratch space, so one thread at a time uses them.
 */
#pragma once

#include "metrics/config/config.h"
#include "metrics/event/level.h"
#include "metrics/log/written_time.h"
#include "metrics/util/regex.h"

/* The groups of a pattern that are no fields. */
enum known_group {
    GROUP_TIME,
    GROUP_LEVEL,
    GROUP_PRIORITY,
    GROUP_PAYLOAD,
    GROUP_MORE,
    GROUP_FIELD
};

struct field_group {
    struct text name;
    size_t number;
};

struct known_pattern {
    struct regex *regex;
    bool is_loose;                /* only for a file whose last known line was of this format */
    uint8_t numbers[GROUP_FIELD]; /* of those groups, or 0 */
    ARRAY_OF(struct field_group) fields; /* the other named ones */
    bool is_built_in;
};

/* The fields of JSON and logfmt that may hold a line's time, its level and its message. */
enum known_key {
    KEY_TIME,
    KEY_LEVEL,
    KEY_MESSAGE,
    KEY_COUNT
};

struct field_name {
    struct text path;
    struct text outer; /* what comes before its first dot, if it has one */
};

struct key_list {
    struct field_name *items;
    size_t count, capacity;
};

struct level_spelling {
    struct text word;
    enum level level;
};

struct known_format {
    const char *name;
    ARRAY_OF(struct known_pattern) patterns;
    bool is_fallback;
    const char *wraps; /* or NULL */
    struct time_formats time_formats;
    struct key_list keys[KEY_COUNT];
    ARRAY_OF(struct level_spelling) levels;
};

/* All zeros is empty. */
struct known_formats {
    ARRAY_OF(struct known_format) formats; /* those with patterns */
    size_t own_count;                      /* the first are the user's */

    /* All the formats without patterns as one. The last `fallback_keys` time fields are doubtful.
     */
    struct known_format any;
    size_t fallback_keys;
    struct table words; /* of struct time_word */

    ARRAY_OF(char *) strings; /* that the above point into */
};

/* The caller clears `known` whether or not this succeeds. */
bool known_formats_read(struct known_formats *known, const struct config *config,
                        struct error *error);
void known_formats_clear(struct known_formats *known);

/* Compiles the entry's value into `*regex`, unless `entry` is NULL. */
bool log_read_regex(const struct config_entry *entry, struct regex **regex, struct error *error);

/* After a match: false if the pattern lacks the group, or that took no part. */
static inline bool known_group(const struct known_pattern *pattern, enum known_group group,
                               struct text *captured)
{
    return pattern->numbers[group] &&
           regex_group(pattern->regex, pattern->numbers[group], captured);
}

/* By the format's own spellings, and else the usual ones. `format` may be NULL. */
enum level known_level(const struct known_formats *known, const struct known_format *format,
                       struct text word);
