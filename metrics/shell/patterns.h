/*
 * The user's patterns for secrets. They match bytes, so that no locale and no bad UTF-8 hides a
 * match. For one thread.
 */
#pragma once

#include <stdbool.h>

/*
 * `source` has extended regular expressions, one a line, or is NULL. They are compiled only when
 * they change. If one is bad, its cause is returned, once. Otherwise the result is NULL.
 */
const char *patterns_set(const char *source);

bool patterns_are_set(void);

/* A copy of `text`, for the caller to free, with `mask` for each run of bytes that any pattern
 * matches. NULL if a pattern is bad or memory is short. */
char *patterns_apply(const char *text, const char *mask);
