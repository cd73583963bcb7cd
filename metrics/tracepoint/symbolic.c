/* Reads an event's print format, for the words that the kernel has for a field's values. */
#include "metrics/tracepoint/layout.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

/* What an argument of the print format depends on. */
struct format_scan {
    const char *field;
    bool uses_it, uses_more, as_string;
    bool spells_all; /* and not just some of its bits */
};

static void survey_argument(const struct tep_print_arg *argument, struct format_scan *survey);

static void survey_spelled(const struct tep_print_arg *argument, struct format_scan *survey)
{
    survey->spells_all |= argument && argument->type == TEP_PRINT_FIELD;
    survey_argument(argument, survey);
}

static void survey_argument(const struct tep_print_arg *argument, struct format_scan *survey)
{
    switch (argument ? argument->type : TEP_PRINT_NULL) {
    case TEP_PRINT_NULL:
    case TEP_PRINT_ATOM:
        break;
    case TEP_PRINT_FIELD:
        *(strcmp(argument->field.name, survey->field) ? &survey->uses_more : &survey->uses_it) =
            true;
        break;
    case TEP_PRINT_FLAGS:
        survey_spelled(argument->flags.field, survey);
        break;
    case TEP_PRINT_SYMBOL:
        survey_spelled(argument->symbol.field, survey);
        break;
    case TEP_PRINT_TYPE:
        survey_argument(argument->typecast.item, survey);
        break;
    case TEP_PRINT_OP:
        survey_argument(argument->op.left, survey);
        survey_argument(argument->op.right, survey);
        break;
    case TEP_PRINT_STRING:
        survey->as_string |= strcmp(argument->string.string, survey->field) == 0;
        /* fall through */
    default:
        survey->uses_more = true;
    }
}

/* Takes the next conversion off a print format: "s" for %-8s, "pI4" for %pI4. */
static struct text take_conversion(const char **rest, bool *adjoins, int *extra_arguments)
{
    const char *at = *rest;

    while ((at = strchr(at, '%')) && at[1] == '%')
        at += 2;
    if (!at)
        return (struct text){0};
    *adjoins = at == *rest;
    for (*extra_arguments = 0; *++at && strchr("#0123456789-+ .*hlLzZjt", *at);)
        *extra_arguments += *at == '*';
    struct text conversion = {at, *at != '\0'};
    while (*at == 'p' && isalnum((unsigned char)at[conversion.length]))
        conversion.length++;
    *rest = at + conversion.length;
    return conversion;
}

struct field_usage usage_of(const struct tep_event *format, const struct tep_format_field *field)
{
    struct field_usage usage = {0};
    const char *rest = format->print_fmt.format;
    bool only_words = true, spells_all = false, last_was_words = false, adjoins;
    int extra;

    if ((format->flags & TEP_EVENT_FL_FAILED) || !rest)
        return usage;
    for (const struct tep_print_arg *next = format->print_fmt.args; next; next = next->next) {
        struct text conversion = take_conversion(&rest, &adjoins, &extra);
        if (conversion.length == 0)
            break;
        while (extra-- > 0 && next->next)
            next = next->next;
        struct format_scan survey = {.field = field->name};
        survey_argument(next, &survey);
        bool is_words = survey.uses_it && !survey.uses_more && *conversion.data == 's' &&
                        usage.words.count < WORD_ARGUMENTS_MAX &&
                        (usage.words.count == 0 || (adjoins && last_was_words));
        usage.as_string |= survey.as_string;
        if (survey.uses_it && *conversion.data == 'p')
            usage.pointer = conversion;
        if (is_words)
            usage.words.arguments[usage.words.count++] = next;
        /* A plain number beside the word says nothing more; a part of one does. */
        else if (survey.uses_it && next->type != TEP_PRINT_FIELD)
            only_words = false;
        last_was_words = is_words;
        spells_all |= is_words && survey.spells_all;
    }
    if (!only_words && !spells_all)
        usage.words.count = 0;
    return usage;
}

/* False for the name of an enumerator that the kernel has not resolved. */
static bool read_constant(const char *text, uint64_t *value)
{
    char *end;

    if (!text)
        return false;
    *value = strtoull(text, &end, 0);
    return end != text && end[strspn(end, "uUlL")] == '\0';
}

static bool apply(const char *operation, uint64_t a, uint64_t b, uint64_t *result)
{
    const struct {
        const char *operation;
        uint64_t result;
    } results[] = {
        {"&", a & b},
        {"|", a | b},
        {"^", a ^ b},
        {"+", a + b},
        {"-", a - b},
        {"*", a * b},
        {"<<", a << (b & 63)},
        {">>", a >> (b & 63)},
        {"&&", a && b},
        {"||", a || b},
        {"==", a == b},
        {"!=", a != b},
        {"<", (int64_t)a < (int64_t)b},
        {"<=", (int64_t)a <= (int64_t)b},
        {">", (int64_t)a > (int64_t)b},
        {">=", (int64_t)a >= (int64_t)b},
        {"!", !b},
        {"~", ~b},
    };

    for (size_t i = 0; i < COUNT_OF(results); i++) {
        if (strcmp(results[i].operation, operation) == 0) {
            *result = results[i].result;
            return true;
        }
    }
    return false;
}

static bool calculate(const struct tep_print_arg *argument, uint64_t value, uint64_t *result);

/* What is left of an argument once casts and conditions are out of the way, or NULL. */
static const struct tep_print_arg *choose(const struct tep_print_arg *argument, uint64_t value)
{
    uint64_t condition;

    if (argument && argument->type == TEP_PRINT_TYPE)
        return choose(argument->typecast.item, value);
    if (!argument || argument->type != TEP_PRINT_OP || strcmp(argument->op.op, "?") != 0)
        return argument;
    const struct tep_print_arg *choices = argument->op.right;
    if (!choices || choices->type != TEP_PRINT_OP ||
        !calculate(argument->op.left, value, &condition))
        return NULL;
    return choose(condition ? choices->op.left : choices->op.right, value);
}

static bool calculate(const struct tep_print_arg *argument, uint64_t value, uint64_t *result)
{
    uint64_t left, right;

    if (!(argument = choose(argument, value)))
        return false;
    switch (argument->type) {
    case TEP_PRINT_NULL: /* the left side of a unary operator */
        *result = 0;
        return true;
    case TEP_PRINT_FIELD:
        *result = value;
        return true;
    case TEP_PRINT_ATOM:
        return read_constant(argument->atom.atom, result);
    case TEP_PRINT_OP:
        return calculate(argument->op.left, value, &left) &&
               calculate(argument->op.right, value, &right) &&
               apply(argument->op.op, left, right, result);
    default:
        return false;
    }
}

static bool spell_symbol(const struct tep_print_flag_sym *symbol, uint64_t value,
                         struct buffer *text)
{
    for (uint64_t its; symbol; symbol = symbol->next) {
        if (symbol->str && read_constant(symbol->value, &its) && its == value) {
            buffer_add_text(text, text_of(symbol->str));
            return true;
        }
    }
    return false;
}

static void spell_flags(const struct tep_print_arg_flags *flags, uint64_t value,
                        struct buffer *text)
{
    const char *between = "";
    uint64_t mask;

    for (const struct tep_print_flag_sym *flag = flags->flags; flag && value; flag = flag->next) {
        if (flag->str && read_constant(flag->value, &mask) && mask && (value & mask) == mask) {
            buffer_format(text, "%s%s", between, flag->str);
            between = flags->delim ? flags->delim : "";
            value &= ~mask;
        }
    }
    if (value)
        buffer_format(text, "%s0x%" PRIx64, between, value);
}

static bool spell(const struct tep_print_arg *argument, uint64_t value, struct buffer *text)
{
    if (!(argument = choose(argument, value)))
        return false;
    switch (argument->type) {
    case TEP_PRINT_ATOM:
        buffer_add_text(text, text_of(argument->atom.atom));
        return true;
    case TEP_PRINT_SYMBOL:
        return calculate(argument->symbol.field, value, &value) &&
               spell_symbol(argument->symbol.symbols, value, text);
    case TEP_PRINT_FLAGS:
        if (!calculate(argument->flags.field, value, &value))
            return false;
        spell_flags(&argument->flags, value, text);
        return true;
    default:
        return false;
    }
}

bool words_spell(struct printed_value *words, uint64_t value, struct text *text)
{
    struct remembered *slot =
        &words->remembered[(value * UINT64_C(0x9e3779b97f4a7c15) >> 40) % REMEMBERED_WORDS];

    if (!slot->known || slot->value != value) {
        slot->value = value;
        slot->known = slot->named = true;
        slot->text.length = 0;
        for (size_t i = 0; i < words->count && slot->named; i++)
            slot->named = spell(words->arguments[i], value, &slot->text);
    }
    *text = buffer_text(&slot->text);
    return slot->named;
}

void words_free(struct printed_value *words)
{
    for (size_t i = 0; words && i < REMEMBERED_WORDS; i++)
        buffer_free(&words->remembered[i].text);
    free(words);
}

bool words_find(const struct printed_value *words, struct text text, int64_t *value)
{
    const struct tep_print_arg *table = words->arguments[0];
    size_t found = 0;
    uint64_t its;

    if (words->count != 1 || table->type != TEP_PRINT_SYMBOL || !table->symbol.field ||
        table->symbol.field->type != TEP_PRINT_FIELD)
        return false;
    for (const struct tep_print_flag_sym *at = table->symbol.symbols; at; at = at->next) {
        if (at->str && text_equal(text_of(at->str), text) && read_constant(at->value, &its)) {
            *value = (int64_t)its;
            found++;
        }
    }
    return found == 1;
}
