/* What the name of a file says about it: the habits of logrotate, savelog and logging libraries. */
#pragma once

#include "metrics/util/text.h"

/* The length of `name` without an ending such as .gz. */
size_t log_name_uncompressed(const char *name);

/* Whether the first `length` bytes of `name` are a name that matches `glob` and then an ending
 * such as .1, -20250115 or .old. */
bool log_name_is_rotated(const char *glob, const char *name, size_t length);

/* Whether `name` is one that matches `glob` with any ending, as app.log.Monday, or with a number or
 * date before its last dot, as app-20250115.log. It may be compressed. */
bool log_name_is_related(const char *glob, const char *name);

/* The length of `name` without .tmp, which logrotate adds to a file that it is about to copy. */
size_t log_name_without_tmp(const char *name);

/* What the names of all rotations of `original` start with, before a dot, dash or underscore. */
struct text log_name_stem(const char *original);

/* Whether `name` could be a rotation of `original`, which may end in .tmp: app.log.1,
 * app.log.1.old or app-20250115.log. */
bool log_name_derives_from(const char *name, const char *original);

/* Adds a glob that matches just `literal`. */
void log_name_escape(struct buffer *glob, const char *literal);

/* What `glob` matches if it has no wildcard, for the caller to free; else NULL. */
char *log_name_literal(const char *glob);
