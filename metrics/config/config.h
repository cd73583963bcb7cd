/*
 * The text of weave.conf as sections and entries. What they mean is up to each reader.
 *
 * A comment starts with # or ; at the start of a line, or after a blank outside quotes. A value
 * that is one quoted string loses its quotes; only $'...' knows escapes (\\ \' \n \r \t \xNN).
 * A line that ends in a blank and a backslash goes on in the next.
 */
#pragma once

#include "metrics/util/text.h"

struct config_entry {
    const char *key; /* in lower case; may repeat within a section */
    const char *value;
    const char *whole; /* the value and any comment after it: see config_get_pattern() */
    const char *file;
    int line;
};

/* [kind] or [kind name]. No two sections have the same kind and name. */
struct config_section {
    const char *kind; /* in lower case */
    const char *name; /* "" for none */
    const char *file;
    int line;
    struct config_entry *entries;
    size_t entry_count;
};

struct config {
    struct config_section *sections;
    size_t section_count;
};

/* `file` is for messages. On failure: NULL, and "FILE:LINE: cause" in `error`. */
struct config *config_parse(const char *file, struct text contents, struct error *error);
void config_free(struct config *config);

/* These put "FILE:LINE: " before the message, and return false. */
bool config_entry_error(const struct config_entry *entry, struct error *error, const char *format,
                        ...) PRINTF_LIKE(3);
bool config_section_error(const struct config_section *section, struct error *error,
                          const char *format, ...) PRINTF_LIKE(3);

/* Refuses a key that is not in `keys`, which ends with NULL, and a key that is given twice
 * unless it is listed with a final '+'. */
bool config_check_keys(const struct config_section *section, const char *const *keys,
                       struct error *error);

/* The one of `words`, which ends with NULL, that `word` is a slip for, or NULL. */
const char *config_nearest(const char *word, const char *const *words);

/* The first entry with that key, or NULL. */
const struct config_entry *config_find(const struct config_section *section, const char *key);

/* Each leaves `*value` alone and succeeds if `entry` is NULL. */
bool config_get_bool(const struct config_entry *entry, bool *value, struct error *error);
bool config_get_size(const struct config_entry *entry, size_t *value, struct error *error);
bool config_get_duration(const struct config_entry *entry, int64_t *value, struct error *error);
/* The index in `choices`, which ends with NULL. Letter case is ignored. */
bool config_get_choice(const struct config_entry *entry, const char *const *choices, int *value,
                       struct error *error);
/* A regular expression or the like, in which # and ; are ordinary characters. */
bool config_get_pattern(const struct config_entry *entry, const char **value, struct error *error);

/* Adds a line that config_parse() reads back as exactly `key` and `value`, whatever its bytes. */
void config_add_entry(struct buffer *contents, const char *key, const char *value);
