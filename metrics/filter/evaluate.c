/* Tests events against a filter's tree, in Kleene's three-valued logic. */
#include "metrics/util/glob.h"
#include "metrics/filter/parse.h"
#include "metrics/event/json.h"
#include "metrics/util/regex.h"
#include "metrics/util/search.h"

#include <stdatomic.h>
#include <stdlib.h>

static _Atomic uint64_t undecided_events;

struct filter {
    struct filter_node *tree;
    struct buffer spelling; /* a value that is not a string, as text */
    struct buffer value;    /* for attribute_read() */
    bool has_abandoned;     /* a match, on the event that is being tested */
    bool was_undecided;
    struct text required; /* is in the packed fields of every event that passes; may be empty */

    /* What is being tested. */
    const struct event *event;
    struct text host;
};

/* Whether a value that holds `text` is packed with `text` as it is. Numbers and booleans are not,
 * and a member of a nested field is packed with JSON's escapes. */
static bool is_packed_verbatim(struct text path, struct text text)
{
    size_t numeric = 0;
    while (numeric < text.length && strchr("0123456789+-.eE", text.data[numeric]))
        numeric++;
    if (numeric == text.length || text_search(TEXT("true false"), text))
        return false;
    return !text_search(path, TEXT(".")) ||
           (text_is_plain(text) && !text_search(text, TEXT("\"")) &&
            !text_search(text, TEXT("\\")));
}

/* Where patterns are matched, one search of all the fields turns most events away. */
static struct text required_text(const struct filter_node *node)
{
    struct text longest = {0};
    if (node->kind == FILTER_AND) {
        for (const struct filter_node *child = node->child; child; child = child->next) {
            struct text required = required_text(child);
            longest = required.length > longest.length ? required : longest;
        }
    } else if (node->kind == FILTER_COMPARISON && node->subject.id == ATTRIBUTE_FIELD &&
               node->operation == OPERATOR_MATCH &&
               is_packed_verbatim(node->subject.path, regex_required_text(node->regex))) {
        longest = regex_required_text(node->regex);
    }
    return longest;
}

struct filter *filter_compile(const char *text, struct error *error)
{
    struct filter_node *tree;
    if (!filter_parse(text, &tree, error))
        return NULL;
    struct filter *filter = must_calloc(1, sizeof *filter);
    filter->tree = tree;
    if (tree)
        filter->required = required_text(tree);
    return filter;
}

void filter_free(struct filter *filter)
{
    if (!filter)
        return;
    filter_free_tree(filter->tree);
    buffer_free(&filter->spelling);
    buffer_free(&filter->value);
    free(filter);
}

const struct filter_node *filter_tree(const struct filter *filter)
{
    return filter ? filter->tree : NULL;
}

struct text filter_required_text(const struct filter *filter)
{
    return filter ? filter->required : TEXT("");
}

static bool has_comparison(const struct filter_node *node, bool (*fits)(const struct filter_node *))
{
    for (; node; node = node->next)
        if (node->kind == FILTER_COMPARISON ? fits(node) : has_comparison(node->child, fits))
            return true;
    return false;
}

static bool is_pattern(const struct filter_node *node)
{
    return node->operation >= OPERATOR_GLOB;
}

bool filter_has_patterns(const struct filter *filter)
{
    return has_comparison(filter_tree(filter), is_pattern);
}

static bool is_of_state(const struct filter_node *node)
{
    return node->subject.id == ATTRIBUTE_STATE;
}

bool filter_tests_state(const struct filter *filter)
{
    return has_comparison(filter_tree(filter), is_of_state);
}

bool filter_take_undecided(struct filter *filter)
{
    if (!filter || !filter->was_undecided)
        return false;
    filter->was_undecided = false;
    return true;
}

uint64_t filter_undecided_events(void)
{
    return undecided_events;
}

static enum verdict verdict_of(bool truth)
{
    return truth ? VERDICT_YES : VERDICT_NO;
}

static bool is_running(const struct event_head *head)
{
    return head->type == EVENT_SPAN && head->state == SPAN_RUNNING;
}

/* A loss stands for events of any kind, so a filter is asked about those and not about it. */
static bool is_known(const struct event_head *head, enum attribute_id id)
{
    if (head->type == EVENT_LOSS)
        return id == ATTRIBUTE_HOST || id == ATTRIBUTE_SOURCE || id == ATTRIBUTE_NAME ||
               id == ATTRIBUTE_UID;
    return id != ATTRIBUTE_STATUS || !is_running(head);
}

/* Whether what is missing may yet exist: a span's end may bring a status and more fields. */
static bool may_be_hidden(const struct event_head *head, enum attribute_id id)
{
    return head->type == EVENT_LOSS ||
           (is_running(head) && (id == ATTRIBUTE_FIELD || id == ATTRIBUTE_STATUS));
}

static struct text spelled(struct filter *filter, const struct field *value)
{
    if (value->type == FIELD_STRING || value->type == FIELD_JSON)
        return value->string;
    filter->spelling.length = 0;
    json_add_value(&filter->spelling, value);
    return buffer_text(&filter->spelling);
}

static enum verdict match(struct filter *filter, const struct filter_node *node, struct text text)
{
    int64_t steps = REGEX_STEPS_BASE + REGEX_STEPS_PER_BYTE * (int64_t)text.length;
    enum regex_result result;
    if (node->regex)
        result = regex_match(node->regex, text);
    else if (glob_match_within(node->value.string, text, &steps))
        result = REGEX_YES;
    else
        result = steps < 0 ? REGEX_ABANDONED : REGEX_NO;
    if (result == REGEX_ABANDONED) {
        /* Not "no", which a ! would turn into "yes". */
        filter->has_abandoned = true;
        return VERDICT_UNKNOWN;
    }
    return verdict_of((result == REGEX_YES) != (node->operation == OPERATOR_NOT_MATCH));
}

/* How a value stands to another. One bit each, so that an operator is a set of them. */
enum order {
    BELOW = 1,
    SAME = 2,
    ABOVE = 4,
    UNLIKE = 8 /* different, and in no order */
};

static const unsigned accepted_orders[] = {
    [OPERATOR_EQUAL] = SAME,    [OPERATOR_NOT_EQUAL] = BELOW | ABOVE | UNLIKE,
    [OPERATOR_LESS] = BELOW,    [OPERATOR_LESS_OR_EQUAL] = BELOW | SAME,
    [OPERATOR_GREATER] = ABOVE, [OPERATOR_GREATER_OR_EQUAL] = SAME | ABOVE,
};

#define ORDER_OF(a, b) ((a) < (b) ? BELOW : (a) > (b) ? ABOVE : SAME)

static enum order order_texts(struct text a, struct text b)
{
    size_t common = min_size(a.length, b.length);
    int difference = common ? memcmp(a.data, b.data, common) : 0;
    return difference ? ORDER_OF(difference, 0) : ORDER_OF(a.length, b.length);
}

static enum order order_numbers(struct field value, const struct field *wanted)
{
    if (value.type == FIELD_STRING) {
        struct text rest = value.string;
        if (!field_take_number(&rest, &value) || rest.length > 0)
            return UNLIKE;
    }
    if (value.type == FIELD_JSON)
        field_drop_spelling(&value);
    if (value.type == FIELD_BOOL || value.type == FIELD_JSON)
        return UNLIKE;
    if (value.type == FIELD_INT && wanted->type == FIELD_INT)
        return ORDER_OF(value.integer, wanted->integer);
    long double a = field_number(&value), b = field_number(wanted);
    return ORDER_OF(a, b);
}

/* The filter's value decides how the two are compared. */
static enum order order_values(struct filter *filter, const struct field *value,
                               const struct field *wanted)
{
    if (wanted->type == FIELD_STRING)
        return order_texts(spelled(filter, value), wanted->string);
    if (wanted->type != FIELD_BOOL)
        return order_numbers(*value, wanted);
    struct text word = wanted->boolean ? TEXT("true") : TEXT("false");
    return text_equal(spelled(filter, value), word) ? SAME : UNLIKE;
}

/* Levels are in the order of their gravity. The kernel's fields of that name are something else. */
static enum order order_levels(struct filter *filter, const struct field *value,
                               const struct filter_node *node)
{
    if (filter->event->head.source == SOURCE_KERNEL ||
        (value->type != FIELD_STRING && node->value.type != FIELD_STRING))
        return order_values(filter, value, &node->value);
    enum level level = level_of_value(value);
    if (level != LEVEL_NONE)
        return ORDER_OF(level, node->level);
    return node->value.type == FIELD_STRING ? UNLIKE : order_values(filter, value, &node->value);
}

static enum verdict compare(struct filter *filter, const struct filter_node *node)
{
    const struct event_head *head = &filter->event->head;
    struct field value;
    if (!is_known(head, node->subject.id) ||
        !attribute_read(node->subject, filter->event, filter->host, &value, &filter->value))
        return may_be_hidden(head, node->subject.id) ? VERDICT_UNKNOWN : VERDICT_NO;
    if (is_pattern(node))
        return match(filter, node, spelled(filter, &value));

    unsigned possible = node->level != LEVEL_NONE ? order_levels(filter, &value, node)
                                                  : order_values(filter, &value, &node->value);
    if (node->subject.id == ATTRIBUTE_DURATION && is_running(head))
        possible |= possible == BELOW ? SAME | ABOVE : ABOVE; /* it can only grow */
    unsigned accepted = possible & accepted_orders[node->operation];
    return accepted == possible ? VERDICT_YES : accepted ? VERDICT_UNKNOWN : VERDICT_NO;
}

static enum verdict evaluate(struct filter *filter, const struct filter_node *node)
{
    if (node->kind == FILTER_COMPARISON)
        return compare(filter, node);
    if (node->kind == FILTER_NOT) {
        enum verdict inner = evaluate(filter, node->child);
        return inner == VERDICT_UNKNOWN ? inner : verdict_of(inner == VERDICT_NO);
    }
    enum verdict decisive = verdict_of(node->kind == FILTER_OR);
    enum verdict result = verdict_of(node->kind == FILTER_AND);
    for (const struct filter_node *child = node->child; child; child = child->next) {
        enum verdict verdict = evaluate(filter, child);
        if (verdict == decisive)
            return verdict;
        if (verdict == VERDICT_UNKNOWN)
            result = verdict;
    }
    return result;
}

static enum verdict test_tree(struct filter *filter, const struct event *event, struct text host)
{
    filter->has_abandoned = false;
    filter->event = event;
    filter->host = host;
    enum verdict verdict = evaluate(filter, filter->tree);
    if (verdict != VERDICT_UNKNOWN || !filter->has_abandoned || is_running(&event->head))
        return verdict;
    filter->was_undecided = true;
    undecided_events++;
    return VERDICT_NO;
}

enum verdict filter_test(struct filter *filter, const struct event *event, struct text host)
{
    if (!filter || !filter->tree)
        return VERDICT_YES;
    if (filter->required.length > 0 && !may_be_hidden(&event->head, ATTRIBUTE_FIELD) &&
        !text_search(event->fields, filter->required))
        return VERDICT_NO;
    return test_tree(filter, event, host);
}
