/*
 * PCRE2 expressions over UTF-8, compiled to machine code, with a limit on the work of each match
 * that holds for any expression and any subject. One thread at a time may match with a regex.
 */
#pragma once

#include "metrics/util/text.h"

/* A step is one item of the expression tried at one place, or eight bytes passed over. */
enum {
    REGEX_STEPS_BASE = 20000,
    REGEX_STEPS_PER_BYTE = 20
};

enum regex_result {
    REGEX_NO,
    REGEX_YES,
    REGEX_ABANDONED
};

struct regex;

/* On failure: NULL, the cause in `error`, and in `*offset` where in `pattern` it was noticed. */
struct regex *regex_compile(struct text pattern, size_t *offset, struct error *error);
/* For a pattern of our own that is known to be valid and quick. It matches bytes, from the first
 * on, and without a limit. */
struct regex *regex_compile_trusted(const char *pattern);
void regex_free(struct regex *regex);

/* Searches `subject`, spelled as by buffer_add_utf8(). The same subject always gives the same
 * result. */
enum regex_result regex_match(struct regex *regex, struct text subject);

/* Text that every matching subject holds; it may be empty. */
struct text regex_required_text(const struct regex *regex);

/* Groups count from 1. Several may have one name. */
size_t regex_group_count(const struct regex *regex);
/* Empty for a group that has no name. */
struct text regex_group_name(const struct regex *regex, size_t group);
bool regex_has_group(const struct regex *regex, struct text name);
/* After REGEX_YES: false if the group took no part in the match. */
bool regex_group(const struct regex *regex, size_t group, struct text *captured);
