/*
 * Random filters against random events. The naive evaluator shares nothing with the engine: it
 * works on the choices that the filter's text was printed from, holds every value as a string, and
 * matches with the C library's fnmatch() and regexec().
 */
#include "metrics/filter/filter.h"
#include "metrics/util/search.h"
#include "qa/unit/unit.h"

#include <fnmatch.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    NAME,
    SOURCE,
    PID,
    STATUS,
    DURATION,
    FIELD_A,
    FIELD_B,
    SUBJECT_COUNT,
    WORD_SIZE = 16,
    NODES_MAX = 64
};

static const char *const subjects[] = {"name",     "source", "pid",          "status",
                                       "duration", "a",      "fields.status"};
static const char *const operators[] = {"==", "!=", "<", "<=", ">", ">=", "~", "=~", "!~"};
static const char *const numbers[] = {"0", "1", "2", "3", "-1", "2.5", "12"};
static const char *const words[] = {"", "a", "ab", "aba", "b-a", "ba*", "12", "log", "true", "[a"};
static const char *const regexes[] = {"a", "^ab?$", "(ab|ba)+", "^[0-9]+$", "b.*a$", "l(o|a)g"};

static unsigned seed = 20250115;

static size_t below(size_t limit)
{
    return (size_t)rand_r(&seed) % limit;
}

#define ANY(array) ((array)[below(COUNT_OF(array))])

struct model {
    const char *value[SUBJECT_COUNT]; /* NULL where it is absent */
};

struct choice {
    char kind; /* & | ! or c for a comparison */
    const struct choice *left, *right;
    size_t subject;
    const char *operation;
    char value[WORD_SIZE];
    bool quoted;
    regex_t regex;
};

struct choices {
    struct choice all[NODES_MAX];
    size_t count;
};

static void choose_glob(char *glob)
{
    static const char *const pieces[] = {"*", "*", "a", "b", "?", "[ab]", "[!a]", "[0-9]", "\\*"};
    for (size_t count = below(4), length = 0; count > 0; count--)
        length += (size_t)snprintf(glob + length, WORD_SIZE - length, "%s", ANY(pieces));
}

static void choose_comparison(struct choice *choice)
{
    choice->subject = below(SUBJECT_COUNT);
    size_t operation = below(choice->subject == DURATION ? 6 : COUNT_OF(operators));
    choice->operation = operators[operation];
    choice->quoted =
        operation >= 6 || choice->subject <= SOURCE || (choice->subject >= FIELD_A && below(2));
    if (operation == 6)
        choose_glob(choice->value);
    else
        snprintf(choice->value, WORD_SIZE, "%s",
                 operation > 6    ? ANY(regexes)
                 : choice->quoted ? ANY(words)
                                  : ANY(numbers));
    regcomp(&choice->regex, operation > 6 ? choice->value : "", REG_EXTENDED | REG_NOSUB);
}

static const struct choice *choose(struct choices *choices, int depth)
{
    struct choice *choice = &choices->all[choices->count++];
    *choice = (struct choice){.kind = depth == 0 ? 'c' : "&|!c"[below(4)]};
    if (choice->kind == 'c')
        choose_comparison(choice);
    else
        choice->left = choose(choices, depth - 1);
    if (choice->kind == '&' || choice->kind == '|')
        choice->right = choose(choices, depth - 1);
    return choice;
}

/* With the brackets that precedence needs, and now and then more. */
static void print(struct buffer *text, const struct choice *choice, char parent)
{
    const char *gap = below(2) ? " " : "", *quote = !choice->quoted ? "" : below(2) ? "'" : "\"";
    bool bracketed = below(8) == 0 || (choice->kind == '|' && parent != '|') ||
                     (choice->kind == '&' && parent == '!');
    buffer_format(text, "%s", bracketed ? "(" : gap);
    if (choice->kind == 'c') {
        buffer_format(text, "%s%s%s%s%s%s%s", subjects[choice->subject], gap, choice->operation,
                      gap, quote, choice->value, quote);
    } else if (choice->kind == '!') {
        buffer_add_char(text, '!');
        print(text, choice->left, '!');
    } else {
        print(text, choice->left, choice->kind);
        buffer_format(text, "%c%c", choice->kind, choice->kind);
        print(text, choice->right, choice->kind);
    }
    buffer_format(text, "%s", bracketed ? ")" : gap);
}

static bool naive_compare(const struct choice *choice, const char *value)
{
    const char *operation = choice->operation;
    if (!value)
        return false;
    if (strcmp(operation, "~") == 0)
        return fnmatch(choice->value, value, 0) == 0;
    if (operation[1] == '~')
        return (regexec(&choice->regex, value, 0, NULL, 0) == 0) == (operation[0] == '=');

    char *end;
    double difference = strtod(value, &end) - strtod(choice->value, NULL);
    if (choice->quoted)
        difference = (strcmp(value, choice->value) > 0) - (strcmp(value, choice->value) < 0);
    else if (end == value || *end != '\0')
        return operation[0] == '!';
    if (operation[0] == '!')
        return difference != 0;
    return (difference < 0 && strchr(operation, '<')) ||
           (difference > 0 && strchr(operation, '>')) ||
           (difference == 0 && strchr(operation, '='));
}

static bool naive(const struct choice *choice, const struct model *model)
{
    if (choice->kind == 'c')
        return naive_compare(choice, model->value[choice->subject]);
    bool left = naive(choice->left, model), right = choice->right && naive(choice->right, model);
    return choice->kind == '!' ? !left : choice->kind == '&' ? left && right : left || right;
}

static const char *any_field(void)
{
    return below(3) == 0 ? NULL : below(2) ? ANY(words) : ANY(numbers);
}

static struct model any_model(void)
{
    return (struct model){{
        [NAME] = ANY(words),
        [SOURCE] = below(2) ? "log" : "shell",
        [PID] = below(3) ? numbers[1 + below(3)] : NULL,
        [STATUS] = below(3) ? numbers[below(5)] : NULL,
        [DURATION] = below(4) ? numbers[below(4)] : NULL,
        [FIELD_A] = any_field(),
        [FIELD_B] = any_field(),
    }};
}

static int32_t integer_of(const char *value)
{
    return value ? (int32_t)strtol(value, NULL, 10) : 0;
}

static void add_field(struct buffer *fields, struct text key, const char *value)
{
    if (value && strcmp(value, "true") == 0 && below(2))
        fields_add_bool(fields, key, true);
    else if (value)
        (below(2) ? fields_add_guessed : fields_add_string)(fields, key, text_of(value));
}

static enum verdict engine(struct filter *filter, const struct model *model, enum span_state state)
{
    struct buffer fields = {0};
    add_field(&fields, TEXT("a"), model->value[FIELD_A]);
    add_field(&fields, TEXT("status"), model->value[FIELD_B]);
    struct event event = {
        .head = {.type = model->value[DURATION] ? EVENT_SPAN : EVENT_POINT,
                 .state = state,
                 .source = event_source_named(text_of(model->value[SOURCE])),
                 .duration = integer_of(model->value[DURATION]),
                 .pid = integer_of(model->value[PID]),
                 .has_status = model->value[STATUS] != NULL,
                 .status = integer_of(model->value[STATUS])},
        .name = text_of(model->value[NAME]),
        .fields = buffer_text(&fields),
    };
    enum verdict verdict = filter_test(filter, &event, TEXT("host"));
    buffer_free(&fields);
    return verdict;
}

/* The span as it was earlier. */
static struct model while_running(struct model model)
{
    model.value[DURATION] = numbers[below((size_t)integer_of(model.value[DURATION]) + 1)];
    model.value[STATUS] = NULL;
    for (int field = FIELD_A; field <= FIELD_B; field++)
        model.value[field] = below(2) ? model.value[field] : NULL;
    return model;
}

static void try_filter(const struct choice *root, const char *text, size_t early[3])
{
    struct error error;
    struct filter *filter = filter_compile(text, &error);
    if (!filter)
        ck_abort_msg("%s: %s", text, error.message);
    for (int i = 0; i < 40; i++) {
        struct model model = any_model();
        enum verdict truth = naive(root, &model) ? VERDICT_YES : VERDICT_NO;
        if (engine(filter, &model, SPAN_DONE) != truth)
            ck_abort_msg("%s: the evaluators differ", text);
        if (!model.value[DURATION])
            continue;
        struct model running = while_running(model);
        enum verdict verdict = engine(filter, &running, SPAN_RUNNING);
        if (verdict != VERDICT_UNKNOWN && verdict != truth)
            ck_abort_msg("%s: the verdict changed when the span ended", text);
        early[verdict]++;
    }
    filter_free(filter);
}

START_TEST(the_engine_agrees_with_a_naive_evaluator)
{
    size_t early[3] = {0};
    for (int round = 0; round < 5000; round++) {
        struct choices choices = {.count = 0};
        struct buffer text = {0};
        const struct choice *root = choose(&choices, round % 5);
        print(&text, root, '|');
        try_filter(root, buffer_string(&text), early);
        buffer_free(&text);
        for (size_t i = 0; i < choices.count; i++)
            if (choices.all[i].kind == 'c')
                regfree(&choices.all[i].regex);
    }
    /* An engine that always said "unknown" for a running span would get this far. */
    for (size_t verdict = 0; verdict < COUNT_OF(early); verdict++)
        ck_assert_uint_gt(early[verdict], 20000);
}
END_TEST

START_TEST(searching_agrees_with_the_c_library)
{
    for (int round = 0; round < 30000; round++) {
        char letters[300];
        size_t length = below(sizeof letters - 12), needle_length = below(12);
        for (size_t i = 0; i < length + needle_length; i++)
            letters[i] = (char)('a' + below(2 + round % 5));
        struct text haystack = {letters, length}, needle = {letters + length, needle_length};
        if (text_search(haystack, needle) != memmem(letters, length, needle.data, needle_length))
            ck_abort_msg("%.*s in %.*s", TEXT_ARGS(needle), TEXT_ARGS(haystack));
    }
}
END_TEST

UNIT_SUITE("filter property", the_engine_agrees_with_a_naive_evaluator,
           searching_agrees_with_the_c_library)
