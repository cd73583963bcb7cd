/* The globs of the ~ operator. Private to metrics/filter/. */
#pragma once

#include "metrics/util/text.h"

/* Whether * is the only special character in `glob`. */
bool glob_is_simple(struct text glob);

/* For a simple glob, in linear time. */
bool glob_match_simple(struct text glob, struct text subject);

/* Adds a regular expression that matches what `glob` does. */
void glob_to_regex(struct buffer *regex, struct text glob);
