#include "metrics/filter/tree.h"
#include "metrics/event/json.h"
#include "metrics/util/regex.h"
#include "qa/unit/unit.h"

#include <stdlib.h>

static struct buffer fields;
static struct error error;

struct example {
    const char *filter;
    enum verdict verdict;
};

static struct event span_with(const char *json)
{
    fields.length = 0;
    ck_assert(json_to_fields(text_of(json), &fields));
    return (struct event){
        .head = {.type = EVENT_SPAN,
                 .source = SOURCE_MARKER,
                 .duration = 20 * MILLISECOND,
                 .pid = 812,
                 .uid = 1000,
                 .has_status = true,
                 .status = 3,
                 .trace = {0x4b, [15] = 1}},
        .name = TEXT("db.query"),
        .fields = buffer_text(&fields),
    };
}

static void assert_verdicts(const struct event *event, const struct example *examples, size_t count)
{
    for (const struct example *example = examples; example < examples + count; example++) {
        struct filter *filter = filter_compile(example->filter, &error);
        ck_assert_msg(filter != NULL, "%s: %s", example->filter, error.message);
        enum verdict verdict = filter_test(filter, event, TEXT("web1"));
        ck_assert_msg(verdict == example->verdict, "%s gave %d", example->filter, verdict);
        filter_free(filter);
    }
}

START_TEST(finished_events)
{
    static const struct example examples[] = {
        {" \t", VERDICT_YES},
        {"source == \"marker\" && message =~ \"time(d )?out\"", VERDICT_YES},
        {"name ~ 'db.*' && duration > 10ms", VERDICT_YES},
        {"!(status == 0) || rows >= 1000", VERDICT_YES},
        {"status == 3 && fields.status == 404 && fields.type == 'a'", VERDICT_YES},
        {"host == 'web1' && pid == 812 && uid == 0x3e8 && trace ~ '4b0*01'", VERDICT_YES},
        {"rows\u00a0==\u00a012\u00a0", VERDICT_YES},
        {"message =~ 'timedé?' && message =~ 'x|after' && message =~ 'outz{0}'", VERDICT_YES},
        {"pid == 812 || pid == 1 && pid == 2", VERDICT_YES},
        {"duration == 0.02s && duration == 20000µs && duration == 20000000", VERDICT_YES},
        {"duration > 1m || duration >= 1h", VERDICT_NO},
        {"absent != 1 || absent !~ 'x' || absent ~ '*' || tid != 1", VERDICT_NO},
        {"!(absent == 1)", VERDICT_YES},
        {"rows == 12.0 && rows < 1.25e1 && rows == '12' && rows =~ '^1'", VERDICT_YES},
        {"ok =~ 'rue' && ratio =~ '0\\.1' && rows =~ '12'", VERDICT_YES},
        {"name =~ 'db.query' && !(message =~ 'absent') && message !~ 'absent'", VERDICT_YES},
        {"message =~ 'absent' || message =~ 'after'", VERDICT_YES},
        {"fields.type =~ 'timed out'", VERDICT_NO},
        {"code == 7 && code == '007' && ratio == 0.1", VERDICT_YES},
        {"message > 1 || message <= 1 || message == 1", VERDICT_NO},
        {"message != 1", VERDICT_YES},
        {"big > 18446744073709551614 && big > -1 && odd != 9007199254740992.0", VERDICT_YES},
        {"ok == true && ok != false && ok != 1", VERDICT_YES},
        {"fields.'a b' == 'x\\n\\'' && http.user-agent ~ '?afé'", VERDICT_YES},
        {"message =~ '\\d+' && message =~ '\\\\d+' && message =~ '(?i)TIMED'", VERDICT_YES},
        {"http.user-agent ~ 'caf?' && http.user-agent ~ '[[:alpha:]]*[!e]'", VERDICT_YES},
        {"nul =~ 'b$' && nul ~ 'a?b' && nul != 'a' && list == '[1,2]'", VERDICT_YES},
    };
    struct event event = span_with(
        "{\"message\":\"timed out after 5\",\"rows\":12,\"status\":404,\"type\":\"a\",\"ok\":true,"
        "\"code\":\"007\",\"ratio\":0.1,\"big\":18446744073709551615,\"odd\":9007199254740993,"
        "\"a b\":\"x\\n'\",\"http.user-agent\":\"café\",\"nul\":\"a\\u0000b\",\"list\":[1,2]}");
    assert_verdicts(&event, examples, COUNT_OF(examples));
}
END_TEST

START_TEST(every_built_in_attribute_has_a_name)
{
    static const struct example examples[] = {
        {"type == 'span' && state == 'unfinished' && time == 5 && bound == 2us", VERDICT_YES},
        {"id == '00000000000000ab' && parent ~ '*0c' && weave.clock == 'locked'", VERDICT_YES},
        {"count == 1 && cause == 2 && clock == 3 && fields.state == 4", VERDICT_YES},
        {"weave.count >= 0 || weave.cause ~ '*' || type == 'point'", VERDICT_NO},
    };
    struct event event = span_with("{\"count\":1,\"cause\":2,\"clock\":3,\"state\":4}");
    event.head.state = SPAN_UNFINISHED;
    event.head.time = 5;
    event.head.id = 0xab;
    event.head.parent = 0xc;
    event.head.clock = (struct clock_tag){.bound = 2000, .quality = CLOCK_LOCKED};
    assert_verdicts(&event, examples, COUNT_OF(examples));
}
END_TEST

START_TEST(members_of_nested_fields)
{
    static const struct example examples[] = {
        {"http.status == 500 && fields.http.url.path == '/a' && http.url ~ '{*}'", VERDICT_YES},
        {"a.b == 'flat' && a.c.d == 1 && a.c.e == 2", VERDICT_YES},
        {"http.body =~ 'said \"no\"'", VERDICT_YES},
        {"http.body =~ 'said'", VERDICT_YES},
        {"http.absent ~ '*' || http.status.x ~ '*' || list.0 ~ '*' || http. ~ '*'", VERDICT_NO},
    };
    struct event event = span_with(
        "{\"http\":{\"status\":500,\"url\":{\"path\":\"/a\"},\"body\":\"it said \\\"no\\\"\"},"
        "\"a\":{\"b\":\"nested\",\"c.d\":1},\"a.b\":\"flat\",\"a.c\":{\"e\":2},\"list\":[1]}");
    assert_verdicts(&event, examples, COUNT_OF(examples));
}
END_TEST

START_TEST(running_spans)
{
    static const struct example examples[] = {
        {"duration > 10ms", VERDICT_YES},
        {"duration >= 20ms", VERDICT_YES},
        {"duration > 20ms", VERDICT_UNKNOWN},
        {"duration < 1s", VERDICT_UNKNOWN},
        {"duration < 20ms", VERDICT_NO},
        {"status != 0", VERDICT_UNKNOWN},
        {"rows == 1 && state == 'running'", VERDICT_YES},
        {"!(later == 1)", VERDICT_UNKNOWN},
        {"status != 0 || name ~ 'db*'", VERDICT_YES},
        {"status != 0 && name ~ 'x*'", VERDICT_NO},
    };
    struct event event = span_with("{\"rows\":1}");
    event.head.state = SPAN_RUNNING;
    assert_verdicts(&event, examples, COUNT_OF(examples));
}
END_TEST

START_TEST(losses)
{
    static const struct example examples[] = {
        {"source != 'log'", VERDICT_NO},
        {"uid == 0 && host == 'web1'", VERDICT_YES},
        {"name == 'app'", VERDICT_UNKNOWN},
        {"type == 'span'", VERDICT_UNKNOWN},
        {"duration > 1s || pid == 1 || message ~ '*'", VERDICT_UNKNOWN},
    };
    struct event event = {
        .head = {.type = EVENT_LOSS, .source = SOURCE_LOG, .duration = 5 * SECOND}};
    assert_verdicts(&event, examples, COUNT_OF(examples));
}
END_TEST

static void assert_refused(const char *text, const char *message)
{
    ck_assert_msg(!filter_compile(text, &error), "%s is accepted", text);
    ck_assert_msg(strstr(error.message, message), "%s: %s", text, error.message);
}

START_TEST(errors_give_the_column_and_what_was_expected)
{
    static const char *const cases[][2] = {
        {"name", "column 5: expected an operator (== != < <= > >= ~ =~ !~), but the filter ends"},
        {"name = 'a'", "column 6: expected an operator"},
        {"source == log", "column 11: expected a string in \" or ' quotes, not 'log'"},
        {"é == 'é' and b == 1", "column 10: expected &&, || or the end, not 'and'"},
        {"(a == 1", "column 8: expected &&, || or )"},
        {"a == 1 &&", "column 10: expected a field's name"},
        {"a == 'b", "column 6: expected a closing quote"},
        {"duration > 10xs", "column 14: expected a unit of time"},
        {"duration > '1s'", "column 12: expected a length of time"},
        {"duration > 999999d", "column 12: expected a length of time under"},
        {"pid == 1s", "column 9: expected a number without a unit"},
        {"a < true", "column 5: expected a number or a string"},
        {"a =~ '\\\\d)'", "column 10: expected a valid regular expression: unmatched closing"},
        {"a ~ '[z-a]'", "column 6: expected a valid glob"},
        {"a ~ '[[:digits:]]'", "column 6: expected a valid glob"},
        {"type == 1", "column 9: expected a string"},
        {"a == 1 || weave.x == 1", "column 11: 'weave.x' is reserved"},
        {"a == '\xff'", "column 7: expected UTF-8"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
}
END_TEST

static void assert_limit(const char *open, const char *close, int most, const char *message)
{
    for (int count = most; count <= most + 1; count++) {
        struct buffer text = {0};
        for (int i = 0; i <= 2 * count; i++)
            buffer_add_text(&text, text_of(i < count ? open : i == count ? "a<1" : close));
        struct filter *filter = filter_compile(buffer_string(&text), &error);
        ck_assert((filter != NULL) == (count == most));
        filter_free(filter);
        buffer_free(&text);
    }
    ck_assert_msg(strstr(error.message, message), "%s", error.message);
}

START_TEST(limits)
{
    assert_limit("(", ")", FILTER_DEPTH_MAX, "nested at most 32 deep");
    assert_limit("!", "", FILTER_DEPTH_MAX, "nested at most 32 deep");
    assert_limit(" ", "", FILTER_LENGTH_MAX - 3, "at most 2048 bytes");
    assert_limit("a =~ 'b' || ", "", FILTER_REGEXES_MAX, "at most 16 regular expressions");
    assert_refused("a =~ '(abc){3000}'", "too large");
}
END_TEST

START_TEST(levels_compare_by_their_meaning)
{
    static const struct {
        const char *filter, *fields;
        enum verdict verdict;
    } cases[] = {
        {"level == 'error'", "{\"level\":\"ERROR\"}", VERDICT_YES},
        {"level == 'ERR'", "{\"level\":\"error\"}", VERDICT_YES},
        {"level == 'error'", "{\"level\":\"ERROR+2\"}", VERDICT_YES},
        {"level == 'error'", "{\"level\":50}", VERDICT_YES},
        {"level == 'error'", "{\"level\":\"errors\"}", VERDICT_NO},
        {"level != 'warning'", "{\"level\":\"Warn\"}", VERDICT_NO},
        {"level >= 'warn'", "{\"level\":\"critical\"}", VERDICT_YES},
        {"level >= 'error'", "{\"level\":\"info\"}", VERDICT_NO},
        {"level >= 'error'", "{\"level\":\"sampled\"}", VERDICT_NO},
        {"level >= 50", "{\"level\":\"fatal\"}", VERDICT_YES},
        {"level > 50", "{\"level\":55}", VERDICT_YES},
        {"level == 'sampled'", "{\"level\":\"sampled\"}", VERDICT_YES},
        {"other == 'error'", "{\"other\":\"ERROR\"}", VERDICT_NO},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct filter *filter = filter_compile(cases[i].filter, &error);
        struct event event = span_with(cases[i].fields);
        ck_assert_msg(filter_test(filter, &event, TEXT("")) == cases[i].verdict, "%s of %s",
                      cases[i].filter, cases[i].fields);
        filter_free(filter);
    }
}
END_TEST

START_TEST(an_abandoned_match_lets_nothing_through)
{
    static const char *const filters[] = {"name =~ '^(a+)+\\1$'", "name !~ '^(a+)+\\1$'",
                                          "!(name =~ '^(a+)+\\1$')", "!(name !~ '^(a+)+\\1$')"};
    for (size_t i = 0; i < COUNT_OF(filters); i++) {
        struct filter *filter = filter_compile(filters[i], &error);
        struct event event = span_with("{}");
        event.name = TEXT("aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!");
        ck_assert_int_eq(filter_test(filter, &event, TEXT("")), VERDICT_NO);
        event.head.state = SPAN_RUNNING;
        ck_assert_int_eq(filter_test(filter, &event, TEXT("")), VERDICT_UNKNOWN);
        event.head.type = EVENT_LOSS;
        ck_assert_int_eq(filter_test(filter, &event, TEXT("")), VERDICT_NO);
        ck_assert(filter_take_undecided(filter) && !filter_take_undecided(filter));
        filter_free(filter);
    }
}
END_TEST

static enum regex_result search(const char *pattern, struct text subject)
{
    size_t offset;
    struct regex *regex = regex_compile(text_of(pattern), &offset, &error);
    ck_assert_ptr_nonnull(regex);
    enum regex_result result = regex_match(regex, subject);
    regex_free(regex);
    return result;
}

/* Each of these stays within PCRE2's own limit, and takes time by the square or worse. */
START_TEST(work_that_pcre2_does_not_count_is_limited)
{
    static const char *const patterns[] = {"(?>0*)\\d", "(?=0*+).\\D", "0{30000}\\D", "^(0*)\\1\\D",
                                           "(*NO_JIT)0*+\\d"};
    char *zeros = must_format("%060000d", 0);
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        ck_assert_msg(search(patterns[i], text_of(zeros)) == REGEX_ABANDONED, "%s", patterns[i]);
    ck_assert_int_eq(search("0*+\\d", text_of(zeros)), REGEX_NO);
    ck_assert_int_eq(search("^.*0{3}$", text_of(zeros)), REGEX_YES);
    ck_assert_int_eq(search("0(1|2|3)", text_of(zeros)), REGEX_NO);
    free(zeros);
}
END_TEST

START_TEST(classes_match_letters_outside_ascii)
{
    static const char *const patterns[] = {"=\\S+ f", "=\\w+ f", "=\\D{4} f", "=[^ ]+ f", "(?i)É"};
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        ck_assert_int_eq(search(patterns[i], TEXT("user=José failed")), REGEX_YES);
        ck_assert_int_eq(search(patterns[i], TEXT("\xff user=José failed")), REGEX_YES);
    }
    ck_assert_int_eq(search("^caf\\\\xe9$", TEXT("caf\xe9")), REGEX_YES);
}
END_TEST

/* The first alternative never matches, and uses up the allowance of the matcher that backtracks. */
START_TEST(both_matchers_give_the_same_answer)
{
    static const char *const items[] = {"a",  "b+",    ".*",   "\\w+?", "[ab]+", "(a|b )+", "\\b",
                                        "é+", "\\S++", "a{2}", "$",     "(?!b)", "\\++",    " ?"};
    static const char *const pieces[] = {"a", "b", " ", "é", "+"};
    unsigned seed = 1;
    for (int round = 0; round < 500; round++) {
        struct buffer pattern = {0}, subject = {0};
        for (int count = rand_r(&seed) % 4; count >= 0; count--)
            buffer_add_text(&pattern, text_of(items[rand_r(&seed) % COUNT_OF(items)]));
        buffer_format(&subject, "%030d!", 0);
        for (int count = rand_r(&seed) % 8; count > 0; count--)
            buffer_add_text(&subject, text_of(pieces[rand_r(&seed) % COUNT_OF(pieces)]));
        char *slow = must_format("^(0|00|0)*[xy]|%s", buffer_string(&pattern));
        ck_assert_msg(search(slow, buffer_text(&subject)) ==
                          search(buffer_string(&pattern), buffer_text(&subject)),
                      "%s in %s", slow, buffer_string(&subject));
        free(slow);
        buffer_free(&pattern);
        buffer_free(&subject);
    }
}
END_TEST

START_TEST(the_tree_is_as_written)
{
    struct filter *filter = filter_compile("pid == 1 && !(fields.a ~ 'x*') && b > 2ms", &error);
    const struct filter_node *root = filter_tree(filter), *second = root->child->next;
    ck_assert_int_eq(root->kind, FILTER_AND);
    ck_assert_int_eq(root->child->subject.id, ATTRIBUTE_PID);
    ck_assert_int_eq(second->kind, FILTER_NOT);
    ck_assert_int_eq(second->child->operation, OPERATOR_GLOB);
    ck_assert(text_equal(second->child->subject.path, TEXT("a")));
    ck_assert_int_eq(second->next->value.integer, 2 * MILLISECOND);
    ck_assert_ptr_null(second->next->next);
    filter_free(filter);
}
END_TEST

UNIT_SUITE("filter", finished_events, every_built_in_attribute_has_a_name, members_of_nested_fields,
           running_spans, losses, errors_give_the_column_and_what_was_expected, limits,
           levels_compare_by_their_meaning, an_abandoned_match_lets_nothing_through,
           classes_match_letters_outside_ascii, both_matchers_give_the_same_answer,
           work_that_pcre2_does_not_count_is_limited, the_tree_is_as_written)
