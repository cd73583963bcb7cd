/* What is known to mark a secret in a command: names, shapes of tokens, and programs' options. */
#pragma once

#include "metrics/shell/syntax.h"

enum secret_kind {
    SECRET_TOKEN,     /* the words are prefixes of tokens */
    SECRET_RANDOM,    /* likewise, but only if what follows looks random */
    SECRET_PARAMETER, /* they begin parameters of a URL */
    SECRET_OPTION,    /* they name programs or subcommands, after which `options` hold secrets */
    SECRET_WRITER,    /* they write their arguments, perhaps to a SECRET_READER */
    SECRET_READER,    /* they show that a command reads a secret from its input */
    SECRET_COPIER,    /* they copy their input to the files that they name */
    /* The rest are for is_secret_name(): in lower case, and with _ between parts. */
    NAME_HOLDS,
    NAME_ENDS_IN,
    NAME_HAS_PART,
    NAME_HAS_LATER_PART,
    NAME_IS_HARMLESS, /* if it ends so, it says where a secret is or how long */
};

/*
 * Both lists have a | between their entries. A word that ends in * stands for all that begin so.
 * A program's name also counts in upper case, as in $MYSQL.
 * An option's last character may say where the secret is:
 *
 *   -p       it is the option's value, joined to it or in the next word
 *   -p+      it is the value, but only if that is joined
 *   -p!      it is the value, but only if that is the next word
 *   -u:      it is the part of the value after the colon; likewise % , and =
 *   -b$      it is among the operands that follow; a lone $ needs no option
 *   *        it follows any operand for which is_secret_name() holds
 *   /        it follows the slash in an operand USER/PASSWORD
 */
struct secret_rule {
    enum secret_kind kind;
    const char *words;
    const char *options;
};

/* At most 64. The first applies to every command. */
extern const struct secret_rule secret_rules[];

/* Programs and options are made of these. */
static inline bool is_word_character(char c)
{
    return is_name_character(c) || c == '-';
}

/* In a list: the entry that follows this one, or NULL. */
static inline const char *next_entry(const char *entry)
{
    while (*entry && *entry != '|')
        entry++;
    return *entry ? entry + 1 : NULL;
}

/* The next rule, after `after` if that is not NULL, that has a word which stands at `text`. Sets
 * `end` to the end of that word. NULL if there is none.  */
const struct secret_rule *secret_rule_at(const char *text, const struct secret_rule *after,
                                         const char **end);

/* Whether the word at `word`, or after a redirection's sign there, is a password-like file name. */
bool is_secret_file(const char *word);

/* Whether the input of a command, or of any stage of a pipeline, is known to be a secret, or
 * commands for a shell. */
bool reads_secret(const char *text);

/* Whether a variable, option or key so named is likely to hold a secret. */
bool is_secret_name(const char *name, size_t length);
