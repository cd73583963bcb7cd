#include "metrics/shell/mask.h"

#include "metrics/shell/patterns.h"
#include "metrics/shell/secrets.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    TOKEN_LENGTH_MIN = 10,
    RANDOM_LENGTH_MIN = 16,
};

/* The scan looks within quotes too, since they may hold commands for ssh or sh -c. */
struct mask_scan {
    const char *text; /* all of it */
    const char *body; /* where a here-document's body begins, or NULL */
    const char *at;   /* the first byte not yet copied */
    char quote;       /* the one that is open there, or 0 */
    char *out;
    size_t room;
    uint64_t programs;               /* the secret_rules whose program this command has named */
    const char *format, *format_end; /* of the latest printf */
    bool format_has_secret;          /* which an argument fills in */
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
    const char *last = scan->body && scan->body < end ? scan->body : end;

    for (const char *at = scan->at; at < last; at++) {
        if (*at == '\\' && scan->quote != '\'')
            at++;
        else if (*at == scan->quote)
            scan->quote = 0;
        else if (!scan->quote && (*at == '"' || *at == '\''))
            scan->quote = *at;
    }
    if (scan->at < last)
        put(scan, scan->at, last - scan->at);
    scan->at = end > scan->at ? end : scan->at;
}

/* Past the arithmetic or the call of wc at `at`, if that has no command within it; or NULL. */
static const char *count_end(const char *at)
{
    bool is_arithmetic = at[1] == '(' && at[2] == '(';

    if (!is_arithmetic && strncmp(at, "$(wc ", 5) != 0)
        return NULL;
    const char *close = at + 3 + strcspn(at + 3, "()`;|&\n");
    bool is_plain = close[0] == ')' && (!is_arithmetic || close[1] == ')');
    return is_plain && !memmem(at, close - at, "<<", 2) ? close + 1 + is_arithmetic : NULL;
}

/* Whether the text is empty, only names a variable or only counts, so that it shows no value. */
static bool is_harmless(const char *at, const char *end, char quote)
{
    if (quote != '\'' && at < end && *at == '"')
        at++;
    if (quote != '\'' && at < end && *at == '$' && count_end(at)) {
        at = count_end(at);
    } else if (quote != '\'' && at < end && *at == '$') {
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
    if (is_harmless(value, end, scan->quote) || (scan->body && value >= scan->body)) {
        copy_to(scan, end);
        return;
    }
    scan->masking.hid_substitution |= has_substitution(value, end);
    scan->format_has_secret |=
        scan->format && value < scan->format_end && memchr(value, '%', end - value);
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
    hide(scan, value, word_end(value + (value[0] == '<' && value[1] == '('), scan->quote));
}

static const char *skip_blanks(const char *at)
{
    while (*at == ' ' || *at == '\t')
        at++;
    return at;
}

static const char *next_on_line(const char *word)
{
    return *skip_blanks(word_end(word, 0)) == '\n' ? NULL : next_word(word);
}

static void hide_operands(struct mask_scan *scan, const char *after)
{
    for (const char *word = after; (word = next_on_line(word));)
        if (word >= scan->at && *word != '-')
            hide_word(scan, word);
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

/* Tokens */

static void hide_token(struct mask_scan *scan, const char *start, enum secret_kind kind)
{
    const char *end = start;
    size_t run = 0, longest = 0; /* of letters and digits */

    for (; is_word_character(*end) || (*end && strchr("+/=.:%~", *end)); end++) {
        run = is_name_character(*end) && *end != '_' ? run + 1 : 0;
        longest = run > longest ? run : longest;
    }
    if (kind == SECRET_PARAMETER ||
        (kind == SECRET_TOKEN ? end - start >= TOKEN_LENGTH_MIN : longest >= RANDOM_LENGTH_MIN))
        hide(scan, start, end);
}

/* `label` follows -----BEGIN. */
static void hide_private_key(struct mask_scan *scan, const char *label)
{
    size_t length = strcspn(label, "-");

    if (memmem(label, length, "PRIVATE KEY", strlen("PRIVATE KEY"))) {
        const char *key = label + length + strspn(label + length, "-");
        hide(scan, key, strstr(key, "-----END") ?: strchr(key, '\0'));
    }
}

/* Programs */

/* Whether its output, or that of a group around it, goes to a reader of secrets or to a file with
 * a password-like name. */
static bool feeds_secret(const char *writer)
{
    bool has_its_output = true;

    /* Not strpbrk(), whose code and table would cost a forked shell two page faults. */
    for (const char *at = strchr(writer, '|') || strchr(writer, '>') ? writer : ""; *at;) {
        const char *end = word_end(at, 0);

        if (*at == ';' || *at == '\n' || ((*at == '|' || *at == '&') && at[1] == *at))
            has_its_output = false;
        else if (!has_its_output)
            has_its_output = *at == ')' || *at == '}' || word_is(at, "done") || word_is(at, "fi");
        else if (*at == '|')
            return reads_secret(at);
        else if (*at == '>' && is_secret_file(at))
            return true;
        at = end > at ? end : at + 1;
    }
    return false;
}

static void note_printf(struct mask_scan *scan, const char *word)
{
    word = next_on_line(word);
    if (word && word[0] == '-' && word[1] == 'v') {
        const char *name = word_is(word, "-v") ? next_on_line(word) : word + 2;
        if (name && is_secret_file(name))
            hide_operands(scan, name);
        word = name ? next_on_line(name) : NULL;
    }
    scan->format = word_is(word, "--") ? next_on_line(word) : word;
    scan->format_end = scan->format ? word_end(scan->format, 0) : NULL;
}

/* Whether a -pWORD follows among the options that begin at `word`. */
static bool leads_to_password(const char *word)
{
    for (bool may_be_value = false; word && (*word == '-' || may_be_value);
         word = next_on_line(word)) {
        if (word[0] == '-' && word[1] == 'p')
            return word_end(word, 0) > word + 2;
        may_be_value = *word == '-';
    }
    return false;
}

static void apply_rules_at(struct mask_scan *scan, const char *word)
{
    const char *end;

    for (const struct secret_rule *rule = NULL;
         word >= scan->at && (rule = secret_rule_at(word, rule, &end));) {
        if ((rule->kind == SECRET_OPTION && rule->options[0] == '$') ||
            (rule->kind == SECRET_WRITER && feeds_secret(word)))
            hide_operands(scan, word);
        else if (rule->kind == SECRET_WRITER && word_is(word, "printf"))
            note_printf(scan, word);
        else if (rule->kind == SECRET_OPTION)
            scan->programs |= UINT64_C(1) << (rule - secret_rules);
        else if (rule->kind < SECRET_PARAMETER ||
                 (rule->kind == SECRET_PARAMETER && word > scan->text && strchr("?&;", word[-1])))
            hide_token(scan, end, rule->kind);
    }
}

/* Where the value of `option` is, if the word from `word` to `end` gives that option; or NULL. */
static const char *option_value(const char *option, size_t length, char form, const char *word,
                                const char *end)
{
    bool is_letter = length == 2 && option[0] == '-' && form != '!';
    bool is_bundle = is_letter && word[0] == '-' && word[1] != '-' && end - word <= 6;

    if (word[0] == option[0] && word[1] == option[1] && strncmp(word, option, length) == 0 &&
        (is_letter || word + length == end)) {
        const char *value = word + length;
        return form == '+' ? value : *value == '=' ? value + 1 : skip_blanks(value);
    }
    if (is_bundle && form == '$')
        return memchr(word, option[1], end - word);
    return is_bundle && form != '+' && end[-1] == option[1] ? skip_blanks(end) : NULL;
}

/* As in -p 8080:80 and -u 0:0, which give ports and ids. */
static bool is_pair_of_numbers(const char *value)
{
    size_t length = strspn(value, "0123456789.:");

    return memchr(value, ':', length) && value + length == word_end(value, 0);
}

/* As in date -u +%H:%M. */
static bool is_date_format(const char *value, const char *colon)
{
    return value[*value == '"' || *value == '\''] == '+' && memchr(value, '%', colon - value);
}

/* Applies one of a rule's options to the word from `word` to `end`; true if it is that option. */
static bool hide_option(struct mask_scan *scan, const char *option, const char *word,
                        const char *end)
{
    if (option[0] == '-' && (word[0] != '-' || (option[1] == '-') != (word[1] == '-')))
        return false; /* as most are */
    size_t length = strchrnul(option, '|') - option;
    char form = is_word_character(option[length - 1]) ? 0 : option[--length];
    const char *value = NULL;

    if (form == '*' && *word != '-' && *end == ' ' && is_secret_name(word, end - word))
        value = skip_blanks(end);
    else if (form == '/' && *end == '/' && strchr(" \"'", word[-1]))
        value = end + 1;
    else if (length > 0)
        value = option_value(option, length, form, word, end);
    if (!value || is_pair_of_numbers(value))
        return false;
    if (form && strchr(":%,=", form)) {
        const char *sign = memchr(value, form, word_end(value, 0) - value);
        if (!sign || is_date_format(value, sign))
            return false;
        value = sign + 1;
    }
    if (form == '$')
        hide_operands(scan, word);
    else
        hide_word(scan, value);
    return true;
}

static bool hide_options(struct mask_scan *scan, const char *word, const char *end)
{
    for (uint64_t rest = scan->programs | (*word == '-'); rest; rest &= rest - 1) {
        const char *options = secret_rules[__builtin_ctzll(rest)].options;

        for (const char *option = options; option; option = next_entry(option)) {
            if (!hide_option(scan, option, word, end))
                continue;
            /* The next may be another program's, as in sshpass -p x ssh -p 22. */
            if (word[1] == 'p')
                scan->programs &= ~(rest & -rest);
            return true;
        }
    }
    return false;
}

/* Names */

/* `NAME= word` is either a secret after a stray blank, or a command to run without one. */
static void hide_after_empty(struct mask_scan *scan, const char *word)
{
    const char *end;

    if (*word != '-' && command_word(word) == word && !secret_rule_at(word, NULL, &end))
        hide_word(scan, word);
}

/* As in <name> and <prefix:name>. */
static bool opens_element(const char *text, const char *name)
{
    while (name > text && (name[-1] == ':' || is_word_character(name[-1])))
        name--;
    return name > text && name[-1] == '<';
}

/* Past SQL's $$text$$ or $tag$text$tag$ at `at`, whose signs may have backslashes; or NULL. */
static const char *dollar_string_end(const char *at)
{
    const char *text = at + (*at == '\\');

    if (*text++ != '$')
        return NULL;
    while (is_name_character(*text))
        text++;
    text += *text == '\\';
    if (*text++ != '$')
        return NULL;
    size_t length = text - at;
    for (; (text = strchr(text, *at)); text++)
        if (strncmp(text, at, length) == 0)
            return text + length;
    return NULL;
}

/* As in SQL's 'x', ('x'), E'x' and N'x', and \"x\" within double quotes. */
static bool opens_string(const char *at)
{
    return at[0] == '\'' || (at[0] && strchr("(EeNn", at[0]) && at[1] == '\'') ||
           (at[0] == '\\' && at[1] == '"');
}

/* Hides what the name from `name` to `end` introduces, if that is a secret. */
static void hide_after(struct mask_scan *scan, const char *name, const char *end)
{
    const char *sign = end;

    if (*sign == '[' && strchr(sign, ']'))
        sign = strchr(sign, ']') + 1;
    else if (*sign == '"' || *sign == '\'' || *sign == '\\' || *sign == ']') /* a quoted key */
        sign += strspn(sign, "\\\"']");
    const char *spaced = skip_blanks(sign);
    bool assigns = spaced[0] == '=' || ((spaced[0] == '+' || spaced[0] == '!') && spaced[1] == '=');
    bool is_expanded = name - scan->text >= 2 && name[-2] == '$' && name[-1] == '{';
    bool is_option = name[0] == '-' && spaced > end && sign == end && *spaced != '-';
    bool quotes = sign == end && (opens_string(spaced) || *spaced == '$' || *spaced == '\\');
    bool is_element = *end == '>' && opens_element(scan->text, name);

    /* In --password-file <(echo x), the file is the secret. */
    if (is_option && spaced[0] == '<' && end - name > 5 && memcmp(end - 5, "-file", 5) == 0)
        end -= 5;
    if (!(assigns || *sign == ':' || is_option || is_expanded || quotes || is_element) ||
        !is_secret_name(name, end - name))
        return;
    if (is_expanded) { /* ${NAME:-default} */
        const char *close = word_end(name - 2, 0);
        close = close > name ? memrchr(name, '}', close - name) ?: close : name;
        if (sign < close && sign[*sign == ':'] != '?')
            hide(scan, sign + strspn(sign, ":=-+"), close);
    } else if (is_element) {
        hide(scan, end + 1, strstr(end, "</") ?: end + 1);
    } else if (assigns) {
        const char *value = spaced + strspn(spaced, "+!=~");
        if (spaced == sign && *value == ' ')
            hide_after_empty(scan, skip_blanks(value));
        else
            hide_word(scan, skip_blanks(value));
    } else if (*sign == ':') {
        const char *value = skip_blanks(sign + 1);
        copy_to(scan, value);
        hide(scan, value,
             scan->quote || value == sign + 1 ? word_end(value, scan->quote)
                                              : strchrnul(value, '\n'));
    } else if (dollar_string_end(spaced)) {
        hide(scan, spaced, dollar_string_end(spaced));
    } else if (is_option || opens_string(spaced)) {
        hide_word(scan, spaced);
    }
}

/* The scan */

static void scan_word(struct mask_scan *scan, const char *word, const char *end)
{
    const char *unused;

    /* -u NAME -pWORD are MySQL's options, whatever holds them. */
    if (word[0] == '-' && (word[1] == 'u' || strncmp(word, "--user", 6) == 0) &&
        leads_to_password(word))
        scan->programs |= UINT64_C(1) << (secret_rule_at("mysql", NULL, &unused) - secret_rules);
    if (end[0] == ':' && end[1] == '/' && end[2] == '/') {
        hide_credentials(scan, word, end + 3);
    } else if (*end == ':' && strncmp(end + strcspn(end, "@ "), "@tcp(", 5) == 0) {
        hide(scan, end + 1, strchr(end, '@')); /* Go's form of a MySQL address */
    } else if (end[0] == ':' && end[1] == 'A' && end[2] == 'A' && end[-1] >= '0' &&
               end[-1] <= '9') {
        hide_token(scan, end + 1, SECRET_TOKEN); /* a Telegram bot's */
    } else if (end - word == 10 && memcmp(word, "-----BEGIN", 10) == 0) {
        hide_private_key(scan, end);
    } else if (!hide_options(scan, word, end)) {
        if (word[0] != '-' || word[1] != '-')
            apply_rules_at(scan, word + (*word == '-')); /* as in ${NAME:-token} */
        if (*end && end > scan->at)
            hide_after(scan, word, end);
    }
}

static void scan_operator(struct mask_scan *scan, const char *at)
{
    if (at[0] == '<' && at[1] == '<' && at[2] == '<') {
        /* The commands that make a here-string are the script's own, and as a rule keep their text.
         */
        bool hid_substitution = scan->masking.hid_substitution;
        hide_word(scan, skip_blanks(at + 3));
        if (scan->masking.hid_substitution && !hid_substitution)
            scan->masking.hid_substitution = reads_secret(scan->text);
    } else if (scan->programs && (*at == ';' || *at == '|' || (at[0] == '&' && at[1] == '&'))) {
        copy_to(scan, at);
        if (!scan->quote)
            scan->programs = 0;
    }
}

static struct masking apply_rules(const char *text, char *result, size_t size)
{
    struct mask_scan scan = {.text = text,
                             .body = here_document_body(text),
                             .at = text,
                             .out = result,
                             .room = size - 1};
    const char *at = text;

    while (*at && (size_t)(at - scan.at) <= scan.room && (!scan.body || at < scan.body)) {
        const char *end = at;
        while (is_name_character(*end) || (*end == '-' && (at == text || at[-1] != '{')))
            end++;
        if (end == at)
            scan_operator(&scan, end++);
        else
            scan_word(&scan, at, end);
        if (scan.format_has_secret && (end >= scan.format_end || scan.at >= scan.format_end)) {
            hide_operands(&scan, scan.format);
            scan.format_has_secret = false;
        }
        at = end > scan.at ? end : scan.at;
    }
    if (scan.body) {
        copy_to(&scan, at);
        put(&scan, "\n" MASK, strlen("\n" MASK));
        scan.masking.hid_substitution |= has_substitution(scan.body, strchr(scan.body, '\0'));
    } else {
        put(&scan, scan.at, at - scan.at);
        scan.masking.cut |= *at != '\0';
    }
    *scan.out = '\0';
    return scan.masking;
}

bool mask_written_words(const char *text, char *result, size_t size)
{
    struct mask_scan scan = {.text = text, .at = text, .out = result, .room = size - 1};
    const char *end;

    for (const char *at = text; *at; at++) {
        if (at < scan.at || !is_name_character(*at) || (at > text && is_word_character(at[-1])))
            continue;
        const struct secret_rule *rule = secret_rule_at(at, NULL, &end);
        if (rule && rule->kind == SECRET_WRITER)
            hide_operands(&scan, at);
    }
    if (scan.at == text)
        return false;
    put(&scan, scan.at, strlen(scan.at));
    *scan.out = '\0';
    return strcmp(text, result) != 0;
}

static void mask_arguments(const char *command, char *result, size_t size)
{
    char name[COMMAND_NAME_SIZE];

    name_of_command(command, name);
    const char *rest = strcmp(name, command) == 0 ? "" : command_word(command) ? " " MASK : MASK;
    snprintf(result, size, "%s%s", name, rest);
}

struct masking mask_text(const char *text, char *result, size_t size)
{
    if (!patterns_are_set())
        return apply_rules(text, result, size);

    /* Rules first: a pattern could hide the name by which a rule knows a secret. */
    size_t whole = (strlen(text) + 1) * strlen(MASK) + 1;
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
