#include "pmda/source/log/names.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

size_t log_name_uncompressed(const char *name)
{
    static const char *const endings[] = {".gz", ".xz", ".zst", ".bz2", ".lz4", ".zip", ".Z"};
    const char *dot = strrchr(name, '.');
    for (size_t i = 0; dot && i < COUNT_OF(endings); i++)
        if (strcmp(dot, endings[i]) == 0)
            return (size_t)(dot - name);
    return strlen(name);
}

static bool is_rotation_mark(struct text mark)
{
    if (mark.length < 2 || !strchr(".-_", mark.data[0]) || mark.data[1] < '0' || mark.data[1] > '9')
        return text_equal(mark, TEXT(".old"));
    for (size_t i = 2; i < mark.length; i++)
        if (!strchr("0123456789.-_:T", mark.data[i]))
            return false;
    return true;
}

/* Whether `name` matches without its bytes from `from` to `to`. */
static bool matches_without(const char *glob, struct text name, size_t from, size_t to)
{
    char rest[NAME_MAX + 1];
    snprintf(rest, sizeof rest, "%.*s%.*s", (int)from, name.data, TEXT_ARGS(text_after(name, to)));
    return fnmatch(glob, rest, FNM_PERIOD) == 0;
}

/* Whether `name` matches without a mark that ends at `end`. */
static bool matches_unmarked(const char *glob, struct text name, size_t end)
{
    for (size_t at = 1; at < end; at++)
        if (is_rotation_mark((struct text){name.data + at, end - at}) &&
            matches_without(glob, name, at, end))
            return true;
    return false;
}

bool log_name_is_rotated(const char *glob, const char *name, size_t length)
{
    return matches_unmarked(glob, (struct text){name, length}, length);
}

bool log_name_is_related(const char *glob, const char *name)
{
    struct text plain = {name, log_name_uncompressed(name)};
    for (size_t at = 1; at < plain.length; at++)
        if (strchr(".-_~", name[at]) && matches_without(glob, plain, at, plain.length))
            return true;
    const char *dot = memrchr(name, '.', plain.length);
    return dot && matches_unmarked(glob, plain, (size_t)(dot - name));
}

size_t log_name_without_tmp(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && strcmp(dot, ".tmp") == 0 ? (size_t)(dot - name) : strlen(name);
}

/* Whether `name` is `start`, a mark and `end`. */
static bool is_marked_between(struct text name, struct text start, struct text end)
{
    return name.length > start.length + end.length && text_starts_with(name, start) &&
           text_equal(text_after(name, name.length - end.length), end) &&
           is_rotation_mark(
               (struct text){name.data + start.length, name.length - start.length - end.length});
}

static struct text extension_of(struct text name)
{
    const char *dot = memrchr(name.data, '.', name.length);
    return text_after(name, dot ? (size_t)(dot - name.data) : name.length);
}

struct text log_name_stem(const char *original)
{
    struct text whole = {original, log_name_without_tmp(original)};
    return (struct text){original, whole.length - extension_of(whole).length};
}

bool log_name_derives_from(const char *name, const char *original)
{
    struct text rotated = text_of(name), whole = {original, log_name_without_tmp(original)};
    return is_marked_between(rotated, whole, TEXT("")) ||
           is_marked_between(rotated, log_name_stem(original), extension_of(whole)) ||
           is_marked_between(rotated, whole, extension_of(rotated));
}

void log_name_escape(struct buffer *glob, const char *literal)
{
    for (; *literal; literal++) {
        if (strchr("*?[\\", *literal))
            buffer_add_char(glob, '\\');
        buffer_add_char(glob, *literal);
    }
}

char *log_name_literal(const char *glob)
{
    char *literal = must_calloc(strlen(glob) + 1, 1);
    for (char *to = literal; *glob; *to++ = *glob++) {
        if (strchr("*?[", *glob)) {
            free(literal);
            return NULL;
        }
        glob += glob[0] == '\\' && glob[1] != '\0';
    }
    return literal;
}
