#include "metrics/event/json.h"
#include "metrics/batch/request.h"
#include "qa/unit/unit.h"

#include <math.h>

static void assert_json(struct buffer *fields, const char *expected)
{
    struct buffer json = {0}, again = {0};

    json_add_fields(&json, buffer_text(fields));
    ck_assert_str_eq(buffer_string(&json), expected);
    ck_assert(json_to_fields(buffer_text(&json), &again));
    ck_assert(text_equal(buffer_text(fields), buffer_text(&again)));
    buffer_free(&json);
    buffer_free(&again);
    buffer_free(fields);
}

START_TEST(every_type_comes_back_from_json_unchanged)
{
    struct buffer fields = {0};

    fields_add_int(&fields, TEXT("least"), INT64_MIN);
    fields_add_uint(&fields, TEXT("most"), UINT64_MAX);
    fields_add_uint(&fields, TEXT("small"), 7);
    fields_add_double(&fields, TEXT("whole"), 3);
    fields_add_double(&fields, TEXT("third"), 1.0 / 3);
    fields_add_double(&fields, TEXT("huge"), -1e300);
    fields_add_double(&fields, TEXT("nan"), NAN);
    fields_add_bool(&fields, TEXT("yes"), true);
    fields_add_bytes(&fields, TEXT("bytes"), "\0\377", 2);
    assert_json(&fields, "{\"least\":-9223372036854775808,\"most\":18446744073709551615,"
                         "\"small\":7,\"whole\":3.0,\"third\":0.3333333333333333,\"huge\":-1e+300,"
                         "\"nan\":\"nan\",\"yes\":true,\"bytes\":\"00ff\"}");
}
END_TEST

START_TEST(any_bytes_become_valid_and_harmless_json)
{
    struct buffer fields = {0};

    fields_add_string(&fields, TEXT("k\351y"), TEXT("caf\351 \0\033[2J\302\233\"\\ 備份🙂\n"));
    assert_json(&fields,
                "{\"k\\\\xe9y\":\"caf\\\\xe9 \\u0000\\u001b[2J\\u009b\\\"\\\\ 備份🙂\\n\"}");
}
END_TEST

START_TEST(only_what_is_surely_a_number_is_guessed_to_be_one)
{
    static const char *const words[] = {
        "12", "-0.5", "007", "1e5", "1.2.3", "", "99999999999999999999"};
    struct buffer fields = {0};

    for (size_t i = 0; i < COUNT_OF(words); i++)
        fields_add_guessed(&fields, (struct text){&"abcdefg"[i], 1}, text_of(words[i]));
    assert_json(&fields, "{\"a\":12,\"b\":-0.5,\"c\":\"007\",\"d\":\"1e5\",\"e\":\"1.2.3\","
                         "\"f\":\"\",\"g\":\"99999999999999999999\"}");
}
END_TEST

START_TEST(nested_values_are_made_compact_and_the_last_of_a_key_wins)
{
    struct buffer fields = {0};

    ck_assert(json_to_fields(
        TEXT(" { \"a\":1, \"n\": [ 1 , {\"x\" : null} ], \"a\": \"\\ud83d\\ude42\\ud800\" } "),
        &fields));
    assert_json(&fields, "{\"n\":[1,{\"x\":null}],\"a\":\"🙂\357\277\275\"}");
}
END_TEST

START_TEST(bad_json_adds_nothing)
{
    static const char *const bad[] = {"",
                                      "[]",
                                      "{",
                                      "{\"a\":1,}",
                                      "{\"a\"}",
                                      "{\"a\":01}",
                                      "{\"a\":1}x",
                                      "{\"a\":\"\\q\"}",
                                      "{\"a\":\"",
                                      "{\"a\":[1}",
                                      "{\"a\":1e999}"};
    struct buffer fields = {0};

    fields_add_int(&fields, TEXT("kept"), 1);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        ck_assert_msg(!json_to_fields(text_of(bad[i]), &fields), "%s", bad[i]);
    assert_json(&fields, "{\"kept\":1}");
}
END_TEST

START_TEST(merging_replaces_fields_of_the_same_key)
{
    struct buffer first = {0}, second = {0}, merged = {0};

    ck_assert(json_to_fields(TEXT("{\"a\":1,\"b\":\"x\"}"), &first));
    ck_assert(json_to_fields(TEXT("{\"a\":2.5,\"c\":false}"), &second));
    fields_merge(&merged, buffer_text(&first), buffer_text(&second));
    assert_json(&merged, "{\"b\":\"x\",\"a\":2.5,\"c\":false}");
    buffer_free(&first);
    buffer_free(&second);
}
END_TEST

START_TEST(cutting_shortens_long_text_and_keeps_the_rest)
{
    struct buffer text = {0}, all = {0}, cut = {0};
    struct field field;

    for (int i = 0; i < 1000; i++)
        buffer_add_text(&text, TEXT("備"));
    fields_add_string(&all, TEXT("message"), buffer_text(&text));
    fields_add_int(&all, TEXT("line"), 7);
    fields_cut(&cut, buffer_text(&all), 200);
    ck_assert_uint_le(cut.length, 200);
    ck_assert(fields_find(buffer_text(&cut), TEXT("message"), &field));
    ck_assert(field.string.length > 140 && field.string.length % 3 == 0);
    ck_assert(fields_find(buffer_text(&cut), TEXT("line"), &field) && field.integer == 7);
    ck_assert(fields_find(buffer_text(&cut), TEXT("cut"), &field) && field.boolean);
    buffer_free(&text);
    buffer_free(&all);
    buffer_free(&cut);
}
END_TEST

START_TEST(an_error_is_one_printable_line)
{
    struct error error;

    error_set(&error, "no %s", "a\nb\033");
    error_set(&error, "file: %s", error.message);
    ck_assert_str_eq(error.message, "file: no a\\x0ab\\x1b");
    error_set(&error, "é%c%c%ctxt.exe", 0xe2, 0x80, 0xae);
    ck_assert_str_eq(error.message, "é\\xe2\\x80\\xaetxt.exe");
}
END_TEST

START_TEST(a_request_is_one_word_that_reads_back)
{
    struct request read, request = {.start = START_AT,
                                    .position = {0xabc, 17},
                                    .filter = "message =~ \"\\d+ 100%\""};
    char *name = request_format(&request);
    struct error error;

    ck_assert_str_eq(name, "@abc.11?message%20=~%20%22%5Cd+%20100%25%22");
    ck_assert(request_parse(name, &read, &error));
    ck_assert(read.start == START_AT && read.position.epoch == 0xabc && read.position.index == 17);
    ck_assert_str_eq(read.filter, request.filter);
    free(read.filter);
    free(name);
    ck_assert(!request_parse("@soon?", &read, &error));
    ck_assert(!request_parse("?a%00b", &read, &error));
}
END_TEST

UNIT_SUITE("fields", every_type_comes_back_from_json_unchanged,
           any_bytes_become_valid_and_harmless_json,
           only_what_is_surely_a_number_is_guessed_to_be_one,
           nested_values_are_made_compact_and_the_last_of_a_key_wins, bad_json_adds_nothing,
           merging_replaces_fields_of_the_same_key, cutting_shortens_long_text_and_keeps_the_rest,
           an_error_is_one_printable_line, a_request_is_one_word_that_reads_back)
