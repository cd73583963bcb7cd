/*
 * Each part of a filter becomes two expressions for the kernel: one that holds wherever the part
 * may be true, and one that holds only where it surely is. A ! swaps them.
 */
#include "metrics/tracepoint/pushdown.h"

#include "metrics/filter/tree.h"
#include "metrics/util/glob.h"
#include "metrics/util/regex.h"
#include "metrics/tracepoint/layout.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

/* The kernel takes less than a page, and strings of less than 256 bytes. */
enum {
    EXPRESSION_MAX = 4000,
    STRING_MAX = 200
};

#define ALWAYS "1"
#define NEVER "0"

/* Expressions are allocated, and the functions here take over those that they are given. */
struct bounds {
    char *maybe, *surely;
};

struct translator {
    const struct tracepoint *tracepoint;
    const struct pushdown_constants *constants;
};

static bool is(const char *expression, const char *constant)
{
    return strcmp(expression, constant) == 0;
}

static char *negate(char *expression)
{
    char *result = is(expression, ALWAYS)  ? must_strdup(NEVER)
                   : is(expression, NEVER) ? must_strdup(ALWAYS)
                                           : must_format("!(%s)", expression);

    free(expression);
    return result;
}

static char *join(char *a, enum filter_kind kind, char *b)
{
    const char *decisive = kind == FILTER_OR ? ALWAYS : NEVER;
    const char *neutral = kind == FILTER_OR ? NEVER : ALWAYS;
    char *result = is(a, decisive) || is(b, neutral) ? must_strdup(a)
                   : is(b, decisive) || is(a, neutral)
                       ? must_strdup(b)
                       : must_format("(%s %s %s)", a, kind == FILTER_OR ? "||" : "&&", b);

    free(a);
    free(b);
    return result;
}

static struct bounds exactly(char *expression)
{
    return (struct bounds){expression, must_strdup(expression)};
}

static struct bounds constant(bool truth)
{
    return exactly(must_strdup(truth ? ALWAYS : NEVER));
}

static struct bounds unknown(void)
{
    return (struct bounds){must_strdup(ALWAYS), must_strdup(NEVER)};
}

/* `expression` is right except where `doubt` holds. */
static struct bounds except(char *expression, char *doubt)
{
    char *maybe = join(must_strdup(expression), FILTER_OR, must_strdup(doubt));

    return (struct bounds){maybe, join(expression, FILTER_AND, negate(doubt))};
}

static bool holds(enum filter_operator operation, int order)
{
    const bool results[] = {order == 0, order != 0,  (order < 0),
                            order <= 0, (order > 0), order >= 0};

    return results[operation];
}

static bool is_equality(const struct filter_node *node)
{
    return node->operation == OPERATOR_EQUAL || node->operation == OPERATOR_NOT_EQUAL;
}

static struct bounds compare_known_text(const struct filter_node *node, struct text text)
{
    if (node->value.type != FIELD_STRING)
        return unknown();
    if (is_equality(node))
        return constant(holds(node->operation, !text_equal(text, node->value.string)));
    if (node->regex) {
        enum regex_result result = regex_match(node->regex, text);
        return result == REGEX_ABANDONED
                   ? unknown()
                   : constant((result == REGEX_YES) != (node->operation == OPERATOR_NOT_MATCH));
    }
    return node->operation == OPERATOR_GLOB ? constant(glob_match(node->value.string, text))
                                            : unknown();
}

static bool is_numeric(const struct filter_node *node)
{
    return node->value.type == FIELD_INT && node->operation < OPERATOR_GLOB;
}

/* The kernel would cut a constant down to the size of the field. */
static char *compare_within(const char *name, enum filter_operator operation, int64_t value,
                            int64_t least, int64_t most)
{
    static const char *const signs[] = {"==", "!=", "<", "<=", ">", ">="};

    if (value < least || value > most)
        return must_strdup(holds(operation, value < least ? 1 : -1) ? ALWAYS : NEVER);
    return must_format("%s %s %" PRId64, name, signs[operation], value);
}

static struct bounds compare_number(const struct tracepoint *tracepoint,
                                    const struct tracepoint_field *member,
                                    enum filter_operator operation, int64_t value)
{
    const struct tep_format_field *field = member->field;
    bool as_stored =
        member->width == field->size && member->is_signed == !!(field->flags & TEP_FIELD_IS_SIGNED);
    int bits = 8 * member->width - member->is_signed;
    int64_t most = bits >= 63 ? INT64_MAX : (INT64_C(1) << bits) - 1;
    int64_t least = as_stored && member->is_signed ? -most - 1 : 0;
    char *comparison = compare_within(field->name, operation, value, least, most);

    if (!as_stored)
        return except(comparison, must_format("%s > %" PRId64, field->name, most));
    if (bits == 64 && !(tracepoint->show & SHOW_POINTERS))
        return except(comparison, must_format("%s >= %" PRIu64, field->name, KERNEL_ADDRESS_MIN));
    return exactly(comparison);
}

static struct bounds compare_string(const struct tracepoint_field *member,
                                    const struct filter_node *node)
{
    struct text text = node->value.string;
    const char *name = member->field->name;

    if (text.length == 0 || text.length > STRING_MAX || !text_is_plain(text) || text.data[0] == '!')
        return unknown();
    for (size_t i = 0; i < text.length; i++)
        if (strchr("\"'\\?[", text.data[i]))
            return unknown();
    if (is_equality(node))
        return exactly(
            must_format("%s %s \"%.*s\"", name,
                        node->operation == OPERATOR_EQUAL ? "==" : "!=", TEXT_ARGS(text)));
    size_t at = 0;
    while (at < text.length && !isalnum((unsigned char)text.data[at]))
        at++;
    if (node->operation != OPERATOR_GLOB || at == text.length)
        return unknown();
    /* A class keeps the kernel from its short cuts, which mistake a leading digit and the end of a
     * padded array. Bytes that are not text are spelled \xNN here, which a glob could match. */
    return except(must_format("%s ~ \"%.*s[%c]%.*s\"", name, (int)at, text.data, text.data[at],
                              TEXT_ARGS(text_after(text, at + 1))),
                  must_format("%s ~ \"*[! -~]*\"", name));
}

static struct bounds compare_member(const struct tracepoint *tracepoint,
                                    const struct tracepoint_field *member,
                                    const struct filter_node *node)
{
    bool is_text = node->value.type == FIELD_STRING;
    struct text spelled;
    int64_t value;

    if (member->shape == SHAPE_NUMBER && is_numeric(node))
        return compare_number(tracepoint, member, node->operation, node->value.integer);
    if (member->shape == SHAPE_STRING && is_text && !member->length)
        return compare_string(member, node);
    if (member->shape == SHAPE_BOOL && node->value.type == FIELD_BOOL && is_equality(node))
        return exactly(must_format("%s %s 0", member->field->name,
                                   holds(node->operation, !node->value.boolean) ? "!=" : "=="));
    if (member->shape == SHAPE_WORDS && is_text && is_equality(node) && node->value.string.length &&
        isalpha((unsigned char)*node->value.string.data) &&
        words_find(member->words, node->value.string, &value) &&
        words_spell(member->words, (uint64_t)value, &spelled) &&
        text_equal(spelled, node->value.string))
        return compare_number(tracepoint, member, node->operation, value);
    return unknown();
}

static struct bounds compare_field(const struct tracepoint *tracepoint,
                                   const struct filter_node *node)
{
    for (size_t i = 0; i < tracepoint->member_count; i++)
        if (text_equal(tracepoint->members[i].key, node->subject.path))
            return compare_member(tracepoint, &tracepoint->members[i], node);
    if (text_equal(node->subject.path, TEXT("cpu")) && is_numeric(node))
        return exactly(compare_within("CPU", node->operation, node->value.integer, 0, INT32_MAX));
    /* The fields that are added to the record's own. */
    static const char *const added[] = {"cpu", "process", "send", "receive"};
    for (size_t i = 0; i < COUNT_OF(added); i++)
        if (text_equal(node->subject.path, text_of(added[i])))
            return unknown();
    return constant(false);
}

static struct bounds compare(const struct translator *translator, const struct filter_node *node)
{
    int64_t value = node->value.integer, uid = translator->constants->uid;

    switch (node->subject.id) {
    case ATTRIBUTE_FIELD:
        return compare_field(translator->tracepoint, node);
    case ATTRIBUTE_SOURCE:
        return compare_known_text(node, text_of(event_source_name(SOURCE_KERNEL)));
    case ATTRIBUTE_NAME:
        return compare_known_text(node, tracepoint_name(translator->tracepoint));
    case ATTRIBUTE_HOST:
        return compare_known_text(node, translator->constants->host);
    case ATTRIBUTE_UID:
        return is_numeric(node) ? constant(holds(node->operation, (uid > value) - (uid < value)))
                                : unknown();
    case ATTRIBUTE_TID:
        if (!is_numeric(node))
            return unknown();
        return exactly(join(compare_within("common_pid", node->operation, value, 0, INT32_MAX),
                            FILTER_AND, must_strdup("common_pid != 0")));
    case ATTRIBUTE_TYPE:
        return compare_known_text(node, text_of(event_type_name(EVENT_POINT)));
    case ATTRIBUTE_TRACE: /* a point has none of these */
    case ATTRIBUTE_STATUS:
    case ATTRIBUTE_DURATION:
    case ATTRIBUTE_STATE:
        return constant(false);
    default:
        return unknown();
    }
}

static struct bounds translate(const struct translator *translator, const struct filter_node *node)
{
    if (!node)
        return constant(true);
    if (node->kind == FILTER_COMPARISON)
        return compare(translator, node);
    struct bounds all = translate(translator, node->child);
    if (node->kind == FILTER_NOT)
        return (struct bounds){negate(all.surely), negate(all.maybe)};
    for (const struct filter_node *child = node->child->next; child; child = child->next) {
        struct bounds next = translate(translator, child);
        all.maybe = join(all.maybe, node->kind, next.maybe);
        all.surely = join(all.surely, node->kind, next.surely);
    }
    return all;
}

enum pushdown tracepoint_push_down(const struct tracepoint *tracepoint, const struct filter *filter,
                                   const struct pushdown_constants *constants,
                                   struct buffer *expression)
{
    struct bounds bounds =
        translate(&(struct translator){tracepoint, constants}, filter_tree(filter));
    enum pushdown result = PUSHDOWN_PARTLY;

    expression->length = 0;
    if (is(bounds.maybe, NEVER)) {
        result = PUSHDOWN_NONE_PASS;
    } else if (is(bounds.surely, ALWAYS)) {
        result = PUSHDOWN_ALL_PASS;
    } else if (!is(bounds.maybe, ALWAYS) && strlen(bounds.maybe) <= EXPRESSION_MAX) {
        buffer_add_text(expression, text_of(bounds.maybe));
        result = is(bounds.maybe, bounds.surely) ? PUSHDOWN_EXACT : PUSHDOWN_PARTLY;
    }
    free(bounds.maybe);
    free(bounds.surely);
    return result;
}
