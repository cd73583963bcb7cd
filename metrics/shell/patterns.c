#include "metrics/shell/patterns.h"

#include <locale.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

static struct {
    char *source;
    regex_t *compiled;
    size_t count;
    bool is_bad;
    locale_t locale;
} patterns;

static void forget_patterns(void)
{
    while (patterns.count > 0)
        regfree(&patterns.compiled[--patterns.count]);
    free(patterns.compiled);
    free(patterns.source);
    patterns.compiled = NULL;
    patterns.source = NULL;
    patterns.is_bad = false;
}

static int compile_lines(char *lines)
{
    char *rest;

    for (char *line = strtok_r(lines, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        regex_t *grown = reallocarray(patterns.compiled, patterns.count + 1, sizeof *grown);
        if (!grown)
            return REG_ESPACE;
        patterns.compiled = grown;
        int error = regcomp(&grown[patterns.count], line, REG_EXTENDED);
        if (error)
            return error;
        patterns.count++;
    }
    return 0;
}

const char *patterns_set(const char *source)
{
    static char cause[128];

    if (strcmp(source ?: "", patterns.source ?: "") == 0)
        return NULL;
    forget_patterns();
    if (!source)
        return NULL;

    char *lines = strdup(source);
    int error = REG_ESPACE;
    patterns.source = strdup(source);
    patterns.locale = patterns.locale ?: newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (lines && patterns.source && patterns.locale) {
        locale_t before = uselocale(patterns.locale);
        error = compile_lines(lines);
        uselocale(before);
    }
    free(lines);
    if (!error)
        return NULL;
    patterns.is_bad = true;
    regerror(error, NULL, cause, sizeof cause);
    return cause;
}

bool patterns_are_set(void)
{
    return patterns.count > 0 || patterns.is_bad;
}

char *patterns_apply(const char *text, const char *mask)
{
    size_t length = strlen(text);
    bool *hidden = patterns.is_bad ? NULL : calloc(length + 1, sizeof *hidden);
    char *result = hidden ? malloc(length * strlen(mask) + 1) : NULL;

    if (!result) {
        free(hidden);
        return NULL;
    }
    locale_t before = uselocale(patterns.locale);
    for (size_t i = 0; i < patterns.count; i++) {
        regmatch_t match = {0, length};
        while (match.rm_so < match.rm_eo &&
               regexec(&patterns.compiled[i], text, 1, &match, REG_STARTEND) == 0) {
            memset(hidden + match.rm_so, true, match.rm_eo - match.rm_so);
            match = (regmatch_t){match.rm_eo + (match.rm_eo == match.rm_so), length};
        }
    }
    uselocale(before);

    char *out = result;
    for (size_t i = 0; text[i]; i++) {
        if (!hidden[i])
            *out++ = text[i];
        else if (!hidden[i + 1])
            out = stpcpy(out, mask);
    }
    *out = '\0';
    free(hidden);
    return result;
}
