/* The text of weave.conf as sections and entries. What they mean is up to each reader. */
#pragma once

#include "metrics/text.h"

struct config_entry {
    const char *key; /* in lower case; may repeat within a section */
    const char *value;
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

/* The first entry with that key, or NULL. */
const struct config_entry *config_find(const struct config_section *section, const char *key);

/* Each leaves `*value` alone and succeeds if `entry` is NULL. */
bool config_get_bool(const struct config_entry *entry, bool *value, struct error *error);
bool config_get_size(const struct config_entry *entry, size_t *value, struct error *error);
bool config_get_duration(const struct config_entry *entry, int64_t *value, struct error *error);

/* Adds a line that config_parse() reads back as exactly `key` and `value`, whatever its bytes. */
void config_add_entry(struct buffer *contents, const char *key, const char *value);
