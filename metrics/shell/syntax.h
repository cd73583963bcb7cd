/*
 * Just enough of the shell's grammar to find words in a command's source text. Any text is safe:
 * an unclosed quote or bracket runs to its end. It keeps no state.
 */
#pragma once

#include "metrics/shell/bash_env.h"

#include <stdio.h>

enum {
    COMMAND_NAME_SIZE = 96
};

static inline bool is_name_character(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

/* The end of the word at `text`. `quote` is the quote that is open there, or 0. */
const char *word_end(const char *text, char quote);

/* The command word, after any assignments; NULL if the command has none. */
const char *command_word(const char *command);

/* Whether the word at `word` is exactly `literal`. `word` may be NULL. */
bool word_is(const char *word, const char *literal);

/* The word that follows `word`, or NULL. */
const char *next_word(const char *word);

/*
 * What a command's span is called: its command word without quotes or directories, the file that
 * it sources, or "NAME=" for an assignment. It never holds an argument.
 */
void name_of_command(const char *command, char name[COMMAND_NAME_SIZE]);

/* Whether the command word, which may be NULL, is `builtin`: quoted or not, and directly or by way
 * of `builtin` and `command`. */
bool runs_builtin(const char *word, const char *builtin);

static inline uint32_t name_hash(const char *name)
{
    return shell_text_hash(name, UINT64_MAX);
}

/* What follows the last slash. */
const char *file_name(const char *path);

/* Writes `word` so that any POSIX shell reads it back as one word. */
void write_quoted(FILE *stream, const char *word);

/* Whether commands may run as the text from `at` to `end` is expanded. */
bool has_substitution(const char *at, const char *end);

/* Whether the text at `at` opens ${ ...; } or ${| ...; }, whose commands bash 5.3 does not fork. */
bool opens_unforked_substitution(const char *at);

/* The newline before the body of the first here-document, or NULL. */
const char *here_document_body(const char *text);

/* Whether it has a $ or a backquote that is neither escaped nor within single quotes. */
bool has_expansion(const char *text);
