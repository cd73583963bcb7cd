/* Hides the literal secrets in a command's source text. For one thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define MASK "***"

struct masking {
    bool cut;              /* the result did not fit */
    bool hid_substitution; /* a secret is made by commands, whose arguments may give it away */
};

/* Copies `text` to `result`, with MASK for each secret and for what patterns.h matches. While a
 * pattern is bad, it keeps nothing but the name. */
struct masking mask_text(const char *text, char *result, size_t size);

/* Likewise for a command's expanded words, up to a NULL, each quoted if it needs to be. */
void mask_words(const char *program, char *const *words, char *result, size_t size);

/* For a command whose output may turn out to be a secret: hides what echo and its like write in it.
 * False if that changes nothing, and `result` is then not to be used. */
bool mask_written_words(const char *text, char *result, size_t size);
