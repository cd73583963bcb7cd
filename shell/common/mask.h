/* Hides the literal secrets in a command's source text. For one thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define MASK "***"

struct masking {
    bool cut;              /* the result did not fit */
    bool hid_substitution; /* a secret is made by commands, whose arguments may give it away */
};

/*
 * Also hides what matches `source`: extended regular expressions, one a line, or NULL. They are
 * compiled only when they change. If one is bad, its cause is returned, once, and mask_text() keeps
 * nothing but names until they change again. Otherwise the result is NULL.
 */
const char *mask_set_patterns(const char *source);

/* Copies `text` to `result`, with MASK for each secret. */
struct masking mask_text(const char *text, char *result, size_t size);

/* Likewise for a command's expanded words, up to a NULL, each quoted if it needs to be. */
void mask_words(const char *program, char *const *words, char *result, size_t size);

/* Whether a variable, option or key so named is likely to hold a secret. */
bool is_secret_name(const char *name, size_t length);
