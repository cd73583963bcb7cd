#include "metrics/shell/syntax.h"

#include <string.h>

enum {
    NESTING_MAX = 64
};

static bool ends_word(char c)
{
    switch (c) {
    case '\0':
    case ' ':
    case '\t':
    case '\n':
    case ';':
    case '&':
    case '|':
    case '<':
    case '>':
    case ')':
        return true;
    default:
        return false;
    }
}

/* What closes the construct that opens at `at`, within one that `closer` closes; or 0. */
static char closer_of(const char *at, char closer)
{
    if (at[0] == '$' && (at[1] == '(' || at[1] == '{'))
        return at[1] == '(' ? ')' : '}';
    if (at[0] == '`' || at[0] == '"')
        return at[0];
    if (closer == '"')
        return 0;
    if (at[0] == '$' && at[1] == '\'')
        return '$';
    if (at[0] == '\'')
        return '\'';
    return at[0] == '(' && closer != '}' ? ')' : 0;
}

/* Past the `closer` that matches one already open. A '$' stands for the end of $'...'. */
static const char *skip_to(const char *at, char closer)
{
    char open[NESTING_MAX] = {closer};
    int depth = 1;

    while (*at && depth > 0) {
        char innermost = open[depth - 1];
        char inner = innermost == '\'' || innermost == '$' ? 0 : closer_of(at, innermost);

        if (*at == (innermost == '$' ? '\'' : innermost)) {
            depth--;
        } else if (*at == '\\' && at[1] && innermost != '\'') {
            at++;
        } else if (inner && depth == NESTING_MAX) {
            return at + strlen(at);
        } else if (inner) {
            open[depth++] = inner;
            at += *at == '$';
        }
        at++;
    }
    return at;
}

const char *word_end(const char *text, char quote)
{
    const char *at = quote ? skip_to(text, quote) : text;

    while (!ends_word(*at)) {
        char closer = closer_of(at, 0);

        if (closer)
            at = skip_to(at + 1 + (*at == '$'), closer);
        else
            at += 1 + (*at == '\\' && at[1]);
    }
    return at;
}

static const char *name_end(const char *at)
{
    while (is_name_character(*at))
        at++;
    return at;
}

/* The end of NAME=VALUE, NAME+=VALUE or NAME[KEY]=VALUE; NULL if the word is none of them. */
static const char *assignment_end(const char *word)
{
    const char *at = name_end(word);

    if (at == word)
        return NULL;
    if (*at == '[')
        at = skip_to(at + 1, ']');
    at += *at == '+';
    return *at == '=' ? word_end(at + 1, 0) : NULL;
}

/* The word at `at` or after blanks there; NULL at the end or at a redirection. */
static const char *word_at(const char *at)
{
    /* Not strspn(), whose code and tables would cost each forked shell two page faults. */
    while (*at == ' ' || *at == '\t' || *at == '\n')
        at++;
    const char *after_digits = at;
    while (*after_digits >= '0' && *after_digits <= '9')
        after_digits++;
    return ends_word(*at) || *after_digits == '<' || *after_digits == '>' ? NULL : at;
}

const char *command_word(const char *command)
{
    const char *word = word_at(command);
    const char *end;

    while (word && (end = assignment_end(word)))
        word = word_at(end);
    return word;
}

bool word_is(const char *word, const char *literal)
{
    size_t length = strlen(literal);

    return word && strncmp(word, literal, length) == 0 && ends_word(word[length]);
}

const char *next_word(const char *word)
{
    return word_at(word_end(word, 0));
}

/* Substitutions may hold arguments and default values, so only their outline is kept. */
static const char *outline_expansion(const char *at, char closer, char *outline, size_t size)
{
    const char *inside = at + 1 + (*at == '$');

    if (closer == '}')
        snprintf(outline, size, "${%.*s}", (int)(name_end(inside) - inside), inside);
    else
        snprintf(outline, size, "$(...)");
    return skip_to(inside, closer);
}

static void name_from_word(const char *word, char name[COMMAND_NAME_SIZE])
{
    const char *end = word_end(word, 0);
    size_t length = 0;

    for (const char *at = word; at < end;) {
        char closer = closer_of(at, 0);

        if (closer == ')' || closer == '}' || closer == '`') {
            at = outline_expansion(at, closer, name + length, COMMAND_NAME_SIZE - length);
            length += strlen(name + length);
            continue;
        }
        if (*at == '/')
            length = 0;
        else if (!closer && *at != '\\' && length < COMMAND_NAME_SIZE - 1)
            name[length++] = *at;
        at++;
    }
    name[length] = '\0';
}

void name_of_command(const char *command, char name[COMMAND_NAME_SIZE])
{
    const char *word = command_word(command);

    name[0] = '\0';
    if (word && word[0] == '(' && word[1] == '(') {
        memcpy(name, "((", sizeof "((");
    } else if (word) {
        bool names_another = word_is(word, ".") || word_is(word, "source");
        const char *operand = names_another ? next_word(word) : NULL;
        name_from_word(operand ? operand : word, name);
    } else if ((word = word_at(command))) {
        size_t length = name_end(word) - word;
        length = length < COMMAND_NAME_SIZE - 2 ? length : COMMAND_NAME_SIZE - 2;
        memcpy(mempcpy(name, word, length), "=", sizeof "=");
    }
    if (!name[0])
        memcpy(name, "command", sizeof "command");
}

bool runs_builtin(const char *word, const char *builtin)
{
    char name[COMMAND_NAME_SIZE];

    for (; word; word = next_word(word)) {
        name_from_word(word, name);
        if (name[0] != '-' && strcmp(name, "builtin") != 0 && strcmp(name, "command") != 0)
            return strcmp(name, builtin) == 0;
    }
    return false;
}

const char *file_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

void write_quoted(FILE *stream, const char *word)
{
    const char *at = word;

    while (is_name_character(*at) || (*at && strchr("-+=:,./@%", *at)))
        at++;
    if (at > word && !*at) {
        fputs(word, stream);
        return;
    }
    fputc('\'', stream);
    for (at = word; *at; at++) {
        if (*at == '\'')
            fputs("'\\'", stream);
        fputc(*at, stream);
    }
    fputc('\'', stream);
}

bool opens_unforked_substitution(const char *at)
{
    return at[0] == '$' && at[1] == '{' && at[2] && strchr(" \t\n|", at[2]);
}

bool has_substitution(const char *at, const char *end)
{
    for (; at < end; at++)
        if (*at == '`' || ((at[0] == '$' || at[0] == '<') && at[1] == '(') ||
            opens_unforked_substitution(at))
            return true;
    return false;
}

const char *here_document_body(const char *text)
{
    bool is_arithmetic = false;

    for (const char *at = strchr(text, '\n') ? text : ""; *at; at++) {
        if (at[0] != at[1])
            continue;
        if (*at == '(' || *at == ')')
            is_arithmetic = *at == '(';
        else if (*at == '<' && at[2] == '<')
            at += 2;
        else if (*at == '<' && !is_arithmetic)
            return strchr(at, '\n');
    }
    return NULL;
}

bool has_expansion(const char *text)
{
    char quote = 0;

    /* Quotes mean nothing in a here document. */
    if (here_document_body(text))
        return strpbrk(text, "$`") != NULL;
    for (const char *at = text; *at; at++) {
        if (*at == quote)
            quote = 0;
        else if (quote == '\'')
            continue;
        else if (*at == '$' || *at == '`')
            return true;
        else if (*at == '\\')
            at += at[1] != '\0';
        else if (!quote && (*at == '"' || *at == '\''))
            quote = *at;
    }
    return false;
}
