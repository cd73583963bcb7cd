#include "metrics/config/config.h"
#include "qa/unit/unit.h"

#include <iconv.h>
#include <stdlib.h>

static struct config *config;
static struct error error;

static const struct config_section *parse_text(struct text text)
{
    config_free(config);
    config = config_parse("weave.conf", text, &error);
    return config && config->section_count > 0 ? &config->sections[0] : NULL;
}

static const struct config_entry *entry_of(const char *line)
{
    char *text = must_format("[s]\n%s\n", line);
    const struct config_section *section = parse_text(text_of(text));
    free(text);
    ck_assert_msg(section != NULL, "%s: %s", line, error.message);
    ck_assert_uint_eq(section->entry_count, 1);
    return &section->entries[0];
}

static void assert_reads_as_sample(struct text text)
{
    ck_assert_msg(parse_text(text) != NULL, "%s", error.message);
    struct buffer all = {0};
    for (size_t i = 0; i < config->section_count; i++) {
        const struct config_section *section = &config->sections[i];
        buffer_format(&all, "[%s|%s]", section->kind, section->name);
        for (size_t e = 0; e < section->entry_count; e++)
            buffer_format(&all, "%s=%s;", section->entries[e].key, section->entries[e].value);
    }
    ck_assert_str_eq(buffer_string(&all), "[log|App]path=/é/🙂.log;start=end;[kernel|]");
    buffer_free(&all);
}

#define SAMPLE "[log App]\npath = /é/🙂.log\nstart = end\n[kernel]\n"

START_TEST(files_as_people_save_them_read_the_same)
{
    static const char *const variants[] = {
        SAMPLE,
        "\xef\xbb\xbf" SAMPLE,
        "[log App]\r\npath = /é/🙂.log\r\nstart = end\r\n[kernel]\r\n\x1a",
        "[log App]\rpath = /é/🙂.log\rstart = end\r[kernel]",
        "[LOG App]\nPath = /é/🙂.log\nSTART = end\n[Kernel]\n",
        "  [ log \t App ]  \n\n\tpath=/é/🙂.log \t\n    start "
        ":end\xc2\xa0\n\xef\xbb\xbf[kernel]",
        "# caf\xe9\n[log \"App\"] ; x\npath = \"/é/🙂.log\" # y\n; z \\\nstart = end "
        "#\xe9\n[kernel]",
        "[log App]\npath = “/é/🙂.log”\nstart = \\\n   'end'\n[kernel]\n",
    };
    for (size_t i = 0; i < COUNT_OF(variants); i++)
        assert_reads_as_sample(text_of(variants[i]));
}
END_TEST

START_TEST(wide_encodings_read_the_same_with_or_without_a_mark)
{
    static const char *const encodings[] = {"UTF-16LE", "UTF-16BE", "UTF-32LE", "UTF-32BE"};
    for (size_t i = 0; i < 2 * COUNT_OF(encodings); i++) {
        char marked[] = "\xef\xbb\xbf" SAMPLE, wide[400], *from = marked + i % 2 * 3, *to = wide;
        size_t left = strlen(from), room = sizeof wide;
        iconv_t converter = iconv_open(encodings[i / 2], "UTF-8");
        ck_assert_uint_eq(iconv(converter, &from, &left, &to, &room), 0);
        iconv_close(converter);
        assert_reads_as_sample((struct text){wide, sizeof wide - room});
    }
}
END_TEST

START_TEST(long_lines_and_names_are_whole)
{
    char *text = must_format("[log %0300d]\npath = %0100000d\n", 1, 2);
    const struct config_section *section = parse_text(text_of(text));
    free(text);
    ck_assert_uint_eq(strlen(section->name), 300);
    ck_assert_uint_eq(strlen(section->entries[0].value), 100000);
}
END_TEST

START_TEST(comment_characters_stay_in_filters_and_patterns)
{
    const char *pattern = NULL;
    ck_assert_str_eq(entry_of("filter = a =~ \"x ; \\\" # y\" # why")->value,
                     "a =~ \"x ; \\\" # y\"");
    ck_assert_str_eq(entry_of("path = /a#b;c")->value, "/a#b;c");
    ck_assert_str_eq(entry_of("path = /bob's/x # bob's")->value, "/bob's/x");
    ck_assert_str_eq(entry_of("path = # none")->value, "");

    ck_assert(config_get_pattern(entry_of("p = ^(\\w+) ; job #(\\d+)"), &pattern, &error));
    ck_assert_str_eq(pattern, "^(\\w+) ; job #(\\d+)");
    ck_assert(config_get_pattern(entry_of("p = #\\d"), &pattern, &error));
    ck_assert_str_eq(pattern, "#\\d");
    ck_assert(config_get_pattern(entry_of("p = 'a  # \\d'  # why"), &pattern, &error));
    ck_assert_str_eq(pattern, "a  # \\d");
    ck_assert(!config_get_pattern(entry_of("p = \\d+   # digits"), &pattern, &error));
    ck_assert_ptr_nonnull(strstr(error.message, "weave.conf:2: p: is '# digits' a comment?"));
}
END_TEST

START_TEST(errors_name_file_line_and_cause)
{
    static const struct {
        struct text text;
        const char *message;
    } cases[] = {
        {TEXT("\n\nmemory = 1M"), "weave.conf:3: this setting comes before any [section]"},
        {TEXT("[a]\r\n\r\nmemory 1M"), "weave.conf:3: expected KEY = VALUE"},
        {TEXT("[a]\nx = \\\n 1\n= 2"), "weave.conf:4: expected KEY = VALUE"},
        {TEXT("[log app"), "weave.conf:1: the section's heading lacks its ]"},
        {TEXT("[a] b = c"), "weave.conf:1: a section's heading must stand alone"},
        {TEXT("[ ]"), "weave.conf:1: expected [KIND]"},
        {TEXT("[log a]\n[log b]\n[LOG a]"), "weave.conf:3: [LOG a] is already on line 1"},
        {TEXT("[a]\npath = /caf\xe9"), "weave.conf:2: the line is not UTF-8"},
        {TEXT("[agent]\npath = a\0b"), "weave.conf:2: the line holds a NUL byte"},
        {TEXT("[a]\npath = \033[2J"), "weave.conf:2: the line holds a control character"},
        {TEXT("[a]\npath = $'\\x00'"), "weave.conf:2: $'...' knows only"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ck_assert_ptr_null(parse_text(cases[i].text));
        ck_assert_msg(strstr(error.message, cases[i].message) == error.message, "%s",
                      error.message);
        ck_assert(text_is_plain(text_of(error.message)));
    }
}
END_TEST

START_TEST(keys_are_checked_and_the_nearest_is_suggested)
{
    static const char *const keys[] = {"path+", "timezone", "time_format", NULL};
    static const char *const cases[][2] = {
        {"[log]\npaht = a", "weave.conf:2: unknown key 'paht' in [log]; did you mean 'path'?"},
        {"[log]\ntime-format = a",
         "weave.conf:2: unknown key 'time-format' in [log]; did you mean 'time_format'?"},
        {"[log]\ncolour = a",
         "weave.conf:2: unknown key 'colour' in [log]; expected path, timezone or time_format"},
        {"[log]\ntimezone = a\nTimeZone = b", "weave.conf:3: 'timezone' is already set on line 2"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ck_assert(!config_check_keys(parse_text(text_of(cases[i][0])), keys, &error));
        ck_assert_str_eq(error.message, cases[i][1]);
    }
    ck_assert(config_check_keys(parse_text(TEXT("[log]\npath = a\npath = b")), keys, &error));
}
END_TEST

START_TEST(sizes_durations_and_switches)
{
    static const char *const bad_sizes[] = {"m = ", "m = 64Q", "m = -1M", "m = 1,5G", "m = 1e30"};
    size_t size = 0;
    int64_t duration = 0;
    bool on = false;
    ck_assert(config_get_size(entry_of("m = 64M"), &size, &error) && size == 64 * MEBIBYTE);
    ck_assert(config_get_size(entry_of("m = 1.5 kib"), &size, &error) && size == 1536);
    ck_assert(config_get_size(entry_of("m = 4096"), &size, &error) && size == 4096);
    for (size_t i = 0; i < COUNT_OF(bad_sizes); i++)
        ck_assert_msg(!config_get_size(entry_of(bad_sizes[i]), &size, &error), "%s", bad_sizes[i]);
    ck_assert(config_get_size(NULL, &size, &error) && size == 4096);

    ck_assert(config_get_duration(entry_of("d = 0.3 s"), &duration, &error));
    ck_assert_int_eq(duration, 300 * MILLISECOND);
    ck_assert(config_get_duration(entry_of("d = 0"), &duration, &error) && duration == 0);
    ck_assert(!config_get_duration(entry_of("d = 5"), &duration, &error));

    ck_assert(config_get_bool(entry_of("b = YES"), &on, &error) && on);
    ck_assert(config_get_bool(entry_of("b = Off"), &on, &error) && !on);
    ck_assert(!config_get_bool(entry_of("b = maybe"), &on, &error));
    ck_assert_str_eq(error.message, "weave.conf:2: b: expected yes or no, not 'maybe'");
}
END_TEST

START_TEST(any_value_can_be_written_and_read_back)
{
    static const char alphabet[] = " \t\n\r#;'\"\\$[]=:xa0\xe9\xc2\xa0\x1a";
    unsigned seed = 1;
    for (int round = 0; round < 20000; round++) {
        char value[9] = "";
        for (int i = 0; i < round % 9; i++)
            value[i] = alphabet[rand_r(&seed) % strlen(alphabet)];
        struct buffer text = {0};
        buffer_add_text(&text, TEXT("[s]\n"));
        config_add_entry(&text, "k", value);
        const struct config_section *section = parse_text(buffer_text(&text));
        if (!section || section->entry_count != 1 ||
            strcmp(section->entries[0].value, value) != 0 ||
            strcmp(section->entries[0].whole, value) != 0)
            ck_abort_msg("%s", buffer_string(&text));
        buffer_free(&text);
    }
}
END_TEST

UNIT_SUITE("config", files_as_people_save_them_read_the_same,
           wide_encodings_read_the_same_with_or_without_a_mark, long_lines_and_names_are_whole,
           comment_characters_stay_in_filters_and_patterns, errors_name_file_line_and_cause,
           keys_are_checked_and_the_nearest_is_suggested, sizes_durations_and_switches,
           any_value_can_be_written_and_read_back)
