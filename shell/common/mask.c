#include "shell/common/mask.h"

#include "shell/common/patterns.h"
#include "shell/common/syntax.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Names */

static bool is_listed(const char *word, const char *const *list, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(word, list[i]) == 0)
            return true;
    return false;
}

bool is_secret_name(const char *name, size_t length)
{
    static const char *const anywhere[] = {
        "passw",     "passphrase", "secret",        "token",  "credential",    "apikey",
        "accesskey", "privatekey", "authorization", "cookie", "pcp_trace_mask"};
    static const char *const as_a_part[] = {"pass", "pw", "auth", "creds"};
    static const char *const as_a_later_part[] = {"key", "pwd", "pin"};
    char lower[128];

    if (length < 2)
        return false;
    if (length == 3 && memcmp(name, "KEY", 3) == 0)
        return true;
    if (length >= sizeof lower) {
        name += length - (sizeof lower - 1);
        length = sizeof lower - 1;
    }
    for (size_t i = 0; i < length; i++)
        lower[i] = name[i] >= 'A' && name[i] <= 'Z' ? name[i] - 'A' + 'a' : name[i];
    lower[length] = '\0';

    if (length >= 4 && strcmp(lower + length - 4, "pass") == 0)
        return true;
    if (length == 3 && memcmp(name, "PWD", 3) != 0 && strcmp(lower, "pwd") == 0)
        return true;
    for (size_t i = 0; length >= 5 && i < COUNT(anywhere); i++)
        if (strstr(lower, anywhere[i]))
            return true;

    char *rest;
    bool later = false;
    for (char *part = strtok_r(lower, "_-", &rest); part; part = strtok_r(NULL, "_-", &rest)) {
        if (is_listed(part, as_a_part, COUNT(as_a_part)) ||
            (later && is_listed(part, as_a_later_part, COUNT(as_a_later_part))))
            return true;
        later = true;
    }
    return false;
}

/* The built-in rules */

struct mask_scan {
    const char *text; /* all of it */
    const char *at;   /* the first byte not yet copied */
    char quote;       /* the one that is open there, or 0 */
    char *out;
    size_t room;
    enum {
        NO_PASSWORD,
        PASSWORD_JOINED,
        PASSWORD_FOLLOWS
    } dash_p; /* what -p means to the program that was named */
    struct masking masking;
};

static void put(struct mask_scan *scan, const char *data, size_t length)
{
    if (length > scan->room) {
        length = scan->room;
        while (length > 0 && (data[length] & 0xc0) == 0x80)
            length--;
        scan->room = length;
        scan->masking.cut = true;
    }
    scan->out = mempcpy(scan->out, data, length);
    scan->room -= length;
}

static void copy_to(struct mask_scan *scan, const char *end)
{
    for (const char *at = scan->at; at < end; at++) {
        /* Also at a newline, or one apostrophe in a here document would upset the rest. */
        if (*at == scan->quote || *at == '\n')
            scan->quote = 0;
        else if (!scan->quote && (*at == '"' || *at == '\''))
            scan->quote = *at;
    }
    put(scan, scan->at, end - scan->at);
    scan->at = end;
}

/* Whether the text is empty or only names a variable, so that it shows no value. */
static bool is_harmless(const char *at, const char *end, char quote)
{
    if (quote != '\'' && at < end && *at == '"')
        at++;
    if (quote != '\'' && at < end && *at == '$') {
        bool braced = at[1] == '{';
        for (at += 1 + braced; at < end && is_name_character(*at);)
            at++;
        at += braced && *at == '}';
    }
    while (at < end && (*at == '"' || *at == '\''))
        at++;
    return at >= end;
}

/* Hides from `value`, which lies ahead, to `end`. */
static void hide(struct mask_scan *scan, const char *value, const char *end)
{
    copy_to(scan, value);
    if (is_harmless(value, end, scan->quote)) {
        copy_to(scan, end);
        return;
    }
    scan->masking.hid_substitution |= has_substitution(value, end);
    put(scan, MASK, strlen(MASK));
    if (scan->quote && memchr(value, scan->quote, end - value)) {
        put(scan, &scan->quote, 1);
        scan->quote = 0;
    }
    scan->at = end;
}

static void hide_word(struct mask_scan *scan, const char *value)
{
    copy_to(scan, value);
    hide(scan, value, word_end(value, scan->quote));
}

static const char *skip_blanks(const char *at)
{
    while (*at == ' ' || *at == '\t')
        at++;
    return at;
}

/* scheme://user:password@host, or a token in place of both. */
static void hide_credentials(struct mask_scan *scan, const char *scheme, const char *authority)
{
    const char *end = authority + strcspn(authority, " \t\n");
    const char *colon = memchr(authority, ':', end - authority);
    const char *slash = memchr(authority, '/', end - authority);

    /* A password may hold a slash; a port is followed by one, and the path may hold an @. */
    bool has_password =
        colon && (!slash || colon < slash) && colon + 1 + strspn(colon + 1, "0123456789") != slash;
    if (slash && !has_password)
        end = slash;
    const char *sign = memrchr(authority, '@', end - authority);

    if (sign && has_password && colon < sign)
        hide(scan, colon + 1, sign);
    else if (sign && strncmp(scheme, "http", 4) == 0)
        hide(scan, authority, sign);
}

/* The options of well-known programs that do not say what they hold. */
static bool hide_option(struct mask_scan *scan, const char *option, const char *end)
{
    const char *value = skip_blanks(end);

    if (scan->dash_p != NO_PASSWORD && option[1] == 'p') {
        hide_word(scan, scan->dash_p == PASSWORD_JOINED ? option + 2 : skip_blanks(option + 2));
        scan->dash_p = NO_PASSWORD;
        return true;
    }
    if (word_is(option, "-u") || word_is(option, "--user") || strncmp(option, "--user=", 7) == 0) {
        const char *colon = memchr(value, ':', word_end(value, 0) - value);
        if (colon)
            hide_word(scan, colon + 1);
        return colon != NULL;
    }
    return false;
}

/* Hides what the name from `name` to `end` introduces, if that is a secret. */
static void hide_after(struct mask_scan *scan, const char *name, const char *end)
{
    const char *sign = end;

    if (*name == '-' && hide_option(scan, name, end))
        return;
    if (strncmp(name, "mysql", 5) == 0 || strncmp(name, "mariadb", 7) == 0)
        scan->dash_p = PASSWORD_JOINED;
    if (word_is(name, "sshpass"))
        scan->dash_p = PASSWORD_FOLLOWS;

    if (*sign == '[' && strchr(sign, ']'))
        sign = strchr(sign, ']') + 1;
    else if (*sign == '"' || *sign == '\'' || *sign == '\\' || *sign == ']') /* a quoted key */
        sign += strspn(sign, "\\\"']");
    const char *spaced = skip_blanks(sign);
    bool assigns = spaced[0] == '=' || ((spaced[0] == '+' || spaced[0] == '!') && spaced[1] == '=');
    bool is_expanded = name - scan->text >= 2 && name[-2] == '$' && name[-1] == '{';
    bool is_option = name[0] == '-' && spaced > end && sign == end && *spaced != '-';
    bool quotes = spaced > end && sign == end && *spaced == '\'';

    if (!(assigns || *sign == ':' || is_option || is_expanded || quotes) ||
        !is_secret_name(name, end - name))
        return;
    if (is_expanded) { /* ${NAME:-default} */
        const char *close = word_end(name - 2, 0);
        close = close > name ? memrchr(name, '}', close - name) ?: close : name;
        if (sign < close && sign[*sign == ':'] != '?')
            hide(scan, sign + strspn(sign, ":=-+"), close);
    } else if (assigns) {
        const char *value = spaced + strspn(spaced, "+!=~");
        hide_word(scan, spaced > sign ? skip_blanks(value) : value);
    } else if (*sign == ':') {
        const char *value = skip_blanks(sign + 1);
        copy_to(scan, value);
        hide(scan, value, scan->quote ? word_end(value, scan->quote) : strchrnul(value, '\n'));
    } else {
        hide_word(scan, spaced);
    }
}

static struct masking apply_rules(const char *text, char *result, size_t size)
{
    struct mask_scan scan = {.text = text, .at = text, .out = result, .room = size - 1};
    const char *at = text;

    while (*at && (size_t)(at - scan.at) <= scan.room) {
        const char *end = at;
        while (is_name_character(*end) || (*end == '-' && (at == text || at[-1] != '{')))
            end++;
        if (end == at)
            end++;
        else if (end[0] == ':' && end[1] == '/' && end[2] == '/')
            hide_credentials(&scan, at, end + 3);
        else if (*end)
            hide_after(&scan, at, end);
        else if (*at == '-')
            hide_option(&scan, at, end);
        at = end > scan.at ? end : scan.at;
    }
    put(&scan, scan.at, at - scan.at);
    *scan.out = '\0';
    scan.masking.cut |= *at != '\0';
    return scan.masking;
}

static void mask_arguments(const char *command, char *result, size_t size)
{
    char name[COMMAND_NAME_SIZE];

    command_name(command, name);
    const char *rest = strcmp(name, command) == 0 ? "" : command_word(command) ? " " MASK : MASK;
    snprintf(result, size, "%s%s", name, rest);
}

struct masking mask_text(const char *text, char *result, size_t size)
{
    if (!patterns_are_set())
        return apply_rules(text, result, size);

    /* Rules first: a pattern could hide the name by which a rule knows a secret. */
    size_t whole = strlen(text) * strlen(MASK) + 1;
    char *ruled = calloc(whole, 1);
    struct masking masking = ruled ? apply_rules(text, ruled, whole) : (struct masking){0};
    char *matched = ruled ? patterns_apply(ruled, MASK) : NULL;

    if (matched) {
        struct mask_scan scan = {.out = result, .room = size - 1};
        put(&scan, matched, strlen(matched));
        *scan.out = '\0';
        masking.cut = scan.masking.cut;
    } else {
        mask_arguments(text, result, size);
    }
    free(matched);
    free(ruled);
    return masking;
}

void mask_words(const char *program, char *const *words, char *result, size_t size)
{
    char *text = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);

    result[0] = '\0';
    if (!stream)
        return;
    fputs(file_name(program), stream);
    for (; *words; words++) {
        fputc(' ', stream);
        write_quoted(stream, *words);
    }
    if (fclose(stream) == 0)
        mask_text(text, result, size);
    free(text);
}
