/*
 *   any        = all { "||" all }
 *   all        = term { "&&" term }
 *   term       = "!" term | "(" any ")" | comparison
 *   comparison = subject operator value
 */
#include "metrics/filter/parse.h"

#include "metrics/util/glob.h"
#include "metrics/util/number.h"
#include "metrics/util/regex.h"

#include <stdlib.h>

struct filter_parser {
    const char *text, *at;
    int depth, regexes;
    struct buffer string; /* the last quoted string, decoded */
    struct error *error;
};

static bool refuse(const struct filter_parser *parser, const char *where, const char *cause)
{
    int column = 1;
    for (const char *c = parser->text; c < where; c++)
        column += (*c & 0xc0) != 0x80;
    return error_set(parser->error, "column %d: %s", column, cause);
}

static bool expected(const struct filter_parser *parser, const char *what)
{
    struct text found = text_cut((struct text){parser->at, strcspn(parser->at, " \t\r\n")}, 24);
    if (found.length == 0)
        error_set(parser->error, "expected %s, but the filter ends", what);
    else
        error_set(parser->error, "expected %s, not '%.*s'", what, TEXT_ARGS(found));
    return refuse(parser, parser->at, parser->error->message);
}

/* Filters are copied from web pages too. */
static bool is_no_break_space(const char *at)
{
    return at[0] == '\xc2' && at[1] == '\xa0';
}

static void skip_blanks(struct filter_parser *parser)
{
    for (;; parser->at += 2) {
        parser->at += strspn(parser->at, " \t\r\n");
        if (!is_no_break_space(parser->at))
            return;
    }
}

static bool take(struct filter_parser *parser, const char *symbol)
{
    skip_blanks(parser);
    if (strncmp(parser->at, symbol, strlen(symbol)) != 0)
        return false;
    parser->at += strlen(symbol);
    return true;
}

static bool starts_word(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '@' || (c & 0x80);
}

static struct text name_at(const char *at)
{
    size_t length = 0;
    while (starts_word(at[length]) ? !is_no_break_space(at + length)
                                   : at[length] && strchr("0123456789.-", at[length]))
        length++;
    return (struct text){at, length};
}

static bool is_quote(char c)
{
    return c == '"' || c == '\'';
}

/* Decodes one byte of a string. Other escapes keep their backslash, for regular expressions. */
static const char *decode_byte(const char *at, char *byte)
{
    static const char letters[] = "\\\"'nrt", meanings[] = "\\\"'\n\r\t";
    const char *known = at[0] == '\\' && at[1] ? strchr(letters, at[1]) : NULL;
    *byte = known ? meanings[known - letters] : at[0];
    return at + (known ? 2 : 1);
}

static bool parse_string(struct filter_parser *parser, struct text *copy)
{
    const char *open = parser->at++;
    parser->string.length = 0;
    while (*parser->at != *open) {
        char byte;
        if (*parser->at == '\0')
            return refuse(parser, open, "expected a closing quote for this string");
        parser->at = decode_byte(parser->at, &byte);
        buffer_add_char(&parser->string, byte);
    }
    parser->at++;
    *copy = text_of(text_dup(buffer_text(&parser->string)));
    return true;
}

static bool parse_subject(struct filter_parser *parser, struct filter_node *node)
{
    if (!starts_word(*parser->at))
        return expected(parser, "a field's name, ! or (");
    struct text word = name_at(parser->at);
    struct attribute subject = attribute_named(word);
    if (subject.id == ATTRIBUTE_FIELD && text_starts_with(word, TEXT("weave."))) {
        error_set(parser->error, "'%.*s' is reserved; for an event's own field, write fields.%.*s",
                  TEXT_ARGS(text_cut(word, 60)), TEXT_ARGS(text_cut(word, 60)));
        return refuse(parser, parser->at, parser->error->message);
    }
    parser->at += word.length;
    node->subject.id = subject.id;
    if (subject.id == ATTRIBUTE_FIELD && subject.path.length == 0)
        return is_quote(*parser->at) ? parse_string(parser, &node->subject.path)
                                     : expected(parser, "a field's name after 'fields.'");
    node->subject.path = text_of(text_dup(subject.path));
    return true;
}

static bool parse_operator(struct filter_parser *parser, struct filter_node *node)
{
    static const struct {
        const char *symbol;
        enum filter_operator operation;
    } operators[] = {
        {"==", OPERATOR_EQUAL},         {"!=", OPERATOR_NOT_EQUAL},
        {"<=", OPERATOR_LESS_OR_EQUAL}, {">=", OPERATOR_GREATER_OR_EQUAL},
        {"=~", OPERATOR_MATCH},         {"!~", OPERATOR_NOT_MATCH},
        {"<", OPERATOR_LESS},           {">", OPERATOR_GREATER},
        {"~", OPERATOR_GLOB},
    };
    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        if (take(parser, operators[i].symbol)) {
            node->operation = operators[i].operation;
            return true;
        }
    }
    return expected(parser, "an operator (== != < <= > >= ~ =~ !~)");
}

static bool parse_number(struct filter_parser *parser, struct filter_node *node, const char *wanted)
{
    const char *start = parser->at;
    struct text rest = text_of(start);
    if (!field_take_number(&rest, &node->value))
        return expected(parser, wanted);
    struct text unit_name = name_at(rest.data);
    parser->at = rest.data;
    if (unit_name.length == 0)
        return true;

    if (attribute_type(node->subject.id) == ATTRIBUTE_IS_NUMBER)
        return expected(parser, "a number without a unit");
    int64_t unit = number_time_unit(unit_name), length;
    if (unit == 0)
        return expected(parser, "a unit of time (" TIME_UNITS ")");
    if (!number_scale(field_number(&node->value), unit, &length))
        return refuse(parser, start, "expected a length of time under 292 years");
    node->value = (struct field){.type = FIELD_INT, .integer = length};
    parser->at += unit_name.length;
    return true;
}

/* `quote` is where the value's string opens. */
static bool compile_pattern(struct filter_parser *parser, struct filter_node *node,
                            const char *quote)
{
    bool is_glob = node->operation == OPERATOR_GLOB;
    struct text pattern = node->value.string;
    if (is_glob && !strpbrk(pattern.data, "?[\\"))
        return true;
    if (++parser->regexes > FILTER_REGEXES_MAX) {
        error_set(parser->error, "expected at most %d regular expressions and globs with ? [ or \\",
                  FILTER_REGEXES_MAX);
        return refuse(parser, quote, parser->error->message);
    }
    if (is_glob)
        return glob_is_valid(pattern) ||
               refuse(parser, quote + 1,
                      "expected a valid glob: a range runs backwards, or a class is unknown");
    size_t offset;
    node->regex = regex_compile(pattern, &offset, parser->error);
    if (node->regex)
        return true;

    const char *where = quote + 1;
    for (char byte; offset > 0; offset--)
        where = decode_byte(where, &byte);
    error_set(parser->error, "expected a valid regular expression: %s", parser->error->message);
    return refuse(parser, where, parser->error->message);
}

static bool parse_value(struct filter_parser *parser, struct filter_node *node)
{
    bool is_pattern = node->operation >= OPERATOR_GLOB;
    enum attribute_type type = attribute_type(node->subject.id);
    skip_blanks(parser);
    const char *start = parser->at;
    if (type == ATTRIBUTE_IS_DURATION && is_pattern)
        return refuse(parser, start, "expected duration to be compared, as in duration > 10ms");
    if (type == ATTRIBUTE_IS_DURATION)
        return parse_number(parser, node, "a length of time such as 10ms");
    if (type == ATTRIBUTE_IS_NUMBER && !is_pattern)
        return parse_number(parser, node, "a number");

    if (is_quote(*start)) {
        node->value.type = FIELD_STRING;
        return parse_string(parser, &node->value.string) &&
               (!is_pattern || compile_pattern(parser, node, start));
    }
    if (is_pattern || type != ATTRIBUTE_IS_ANY)
        return expected(parser, "a string in \" or ' quotes");

    struct text word = name_at(start);
    bool is_true = text_equal(word, TEXT("true"));
    if (!is_true && !text_equal(word, TEXT("false")))
        return parse_number(parser, node, "a string in \" or ' quotes, a number, true or false");
    if (node->operation > OPERATOR_NOT_EQUAL)
        return expected(parser, "a number or a string, which have an order");
    node->value = (struct field){.type = FIELD_BOOL, .boolean = is_true};
    parser->at += word.length;
    return true;
}

static struct filter_node *new_node(enum filter_kind kind, struct filter_node *child)
{
    struct filter_node *node = must_calloc(1, sizeof *node);
    node->kind = kind;
    node->child = child;
    return node;
}

static struct filter_node *keep_if(bool good, struct filter_node *node)
{
    if (good)
        return node;
    filter_free_tree(node);
    return NULL;
}

static struct filter_node *parse_list(struct filter_parser *parser, enum filter_kind kind);

static struct filter_node *parse_term(struct filter_parser *parser)
{
    bool negated = take(parser, "!");
    if (!negated && !take(parser, "(")) {
        struct filter_node *node = new_node(FILTER_COMPARISON, NULL);
        bool good = parse_subject(parser, node) && parse_operator(parser, node) &&
                    parse_value(parser, node);
        if (good && text_equal(node->subject.path, LEVEL_KEY))
            node->level = level_of_value(&node->value);
        return keep_if(good, node);
    }
    if (++parser->depth > FILTER_DEPTH_MAX) {
        error_set(parser->error, "expected ( and ! to be nested at most %d deep", FILTER_DEPTH_MAX);
        refuse(parser, parser->at - 1, parser->error->message);
        return NULL;
    }
    struct filter_node *inner = negated ? parse_term(parser) : parse_list(parser, FILTER_OR);
    parser->depth--;
    if (!inner)
        return NULL;
    if (negated)
        return new_node(FILTER_NOT, inner);
    return keep_if(take(parser, ")") || expected(parser, "&&, || or )"), inner);
}

static struct filter_node *parse_list(struct filter_parser *parser, enum filter_kind kind)
{
    struct filter_node *first = NULL, **place = &first;
    do {
        struct filter_node *item =
            kind == FILTER_OR ? parse_list(parser, FILTER_AND) : parse_term(parser);
        if (!item)
            return keep_if(false, first);
        *place = item;
        place = &item->next;
    } while (take(parser, kind == FILTER_OR ? "||" : "&&"));
    return first->next ? new_node(kind, first) : first;
}

static bool check_text(const struct filter_parser *parser)
{
    struct text rest = {parser->text, strnlen(parser->text, FILTER_LENGTH_MAX + 1)};
    if (rest.length > FILTER_LENGTH_MAX) {
        error_set(parser->error, "expected the end: a filter may be at most %d bytes long",
                  FILTER_LENGTH_MAX);
        return refuse(parser, parser->text + FILTER_LENGTH_MAX, parser->error->message);
    }
    for (uint32_t c; rest.length > 0;) {
        size_t length = text_decode_utf8(rest, &c);
        if (length == 0)
            return refuse(parser, rest.data, "expected UTF-8 text");
        rest = (struct text){rest.data + length, rest.length - length};
    }
    return true;
}

bool filter_parse(const char *text, struct filter_node **tree, struct error *error)
{
    struct filter_parser parser = {.text = text, .at = text, .error = error};
    *tree = NULL;
    if (!check_text(&parser))
        return false;
    skip_blanks(&parser);
    if (*parser.at == '\0')
        return true;

    struct filter_node *root = parse_list(&parser, FILTER_OR);
    *tree = keep_if(root && (*parser.at == '\0' || expected(&parser, "&&, || or the end")), root);
    buffer_free(&parser.string);
    return *tree != NULL;
}

void filter_free_tree(struct filter_node *tree)
{
    while (tree) {
        struct filter_node *next = tree->next;
        filter_free_tree(tree->child);
        regex_free(tree->regex);
        free((char *)tree->subject.path.data);
        if (tree->value.type == FIELD_STRING)
            free((char *)tree->value.string.data);
        free(tree);
        tree = next;
    }
}
