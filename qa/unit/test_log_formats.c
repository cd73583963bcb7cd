/* Whole logs as software writes them: the table of formats, and what a survey settles. */
#include "metrics/event/json.h"
#include "metrics/log/parser.h"
#include "qa/unit/unit.h"

#include <stdlib.h>
#include <time.h>

#define WRITTEN_AT INT64_C(1741096800) /* 2025-03-04T14:00:00Z */

/* What a log gave, each part after a blank. Fields have ' for " and lack a message that is the
 * whole line. */
static struct {
    struct buffer times, fields, notices;
} got;

static struct text rest_of(void *log, uint64_t offset)
{
    return text_after(*(struct text *)log, offset);
}

static bool load_no_zone(const char *name, struct buffer *contents)
{
    (void)name;
    (void)contents;
    return false;
}

static void note_entry(const struct log_entry *entry, struct text bytes)
{
    char time[32];
    strftime(time, sizeof time, "%FT%T", gmtime(&(time_t){entry->time / SECOND}));
    buffer_format(&got.times, " %s", entry->has_time ? time : "none");
    if (entry->has_time && entry->time % SECOND != 0)
        buffer_format(&got.times, ".%03d", (int)(entry->time % SECOND / MILLISECOND));

    struct text rest = entry->fields;
    size_t start = got.fields.length;
    for (struct field field; fields_next(&rest, &field);) {
        if (field.type == FIELD_STRING && text_equal(field.key, TEXT("message")) &&
            text_starts_with(bytes, field.string))
            continue;
        buffer_format(&got.fields, " %.*s=", TEXT_ARGS(field.key));
        json_add_value(&got.fields, &field);
    }
    for (size_t i = start; i < got.fields.length; i++)
        got.fields.data[i] = got.fields.data[i] == '"' ? '\'' : got.fields.data[i];
}

/* `settings` are keys of a [log] section, and perhaps further sections. */
static void read_log_of(int64_t modified, const char *settings, const char *lines)
{
    struct error error;
    struct log_format format;
    struct log_cursor cursor = {0};
    struct log_entry entry;
    struct text log = text_of(lines);
    char *text = must_format("[log]\n%s\n", settings);
    struct config *config = config_parse("weave.conf", text_of(text), &error);
    setenv("TZ", "UTC", 1);
    tzset();
    got.times.length = got.fields.length = got.notices.length = 0;
    ck_assert_msg(config, "%s", error.message);
    if (log_format_read(&format, config, &config->sections[0], load_no_zone, &error)) {
        struct log_parser *parser = log_parser_new(&format);
        log_parser_set_now(parser, modified * SECOND);
        log_parser_survey(parser, &cursor, &(struct log_window){0, log, true, rest_of, &log});
        for (struct text rest = log; rest.length > 0;) {
            size_t size = log_parser_take(parser, &cursor, rest, SEQUEL_NONE, &entry);
            if (entry.role != ROLE_NONE)
                note_entry(&entry, rest);
            rest = text_after(rest, size);
        }
        for (const char *notice; (notice = log_parser_next_notice(parser));)
            buffer_format(&got.notices, " %s", notice);
        log_parser_free(parser);
    } else {
        buffer_format(&got.notices, " %s", error.message);
    }
    log_format_clear(&format);
    config_free(config);
    free(text);
}

static void read_log(const char *settings, const char *lines)
{
    read_log_of(WRITTEN_AT, settings, lines);
}

#define ASSERT_GOT(part, expected) \
    ck_assert_str_eq(buffer_string(&got.part) + (got.part.length > 0), expected)
#define ASSERT_TOLD(words) \
    ck_assert_msg(strstr(buffer_string(&got.notices), words), "told:%s", got.notices.data)

START_TEST(common_software_needs_no_settings)
{
    static const char *const cases[][2] = {
        {"Mar  4 10:00:00 web1 sshd[7]: a b", "hostname='web1' process='sshd' pid=7"},
        {"<11>1 2025-03-04T10:00:00Z web1 app 7 - - a b",
         "hostname='web1' process='app' pid=7 level='error'"},
        {"::1 - bob [04/Mar/2025:11:00:00 +0100] \"GET /a HTTP/1.1\" 502 5 \"-\" \"curl\"",
         "client='::1' user='bob' method='GET' url='/a' code=502 bytes=5 user_agent='curl'"},
        {"2025/03/04 10:00:00 [error] 7#7: *3 open() failed", "pid=7 connection=3 level='error'"},
        {"[Tue Mar 04 10:00:00.000000 2025] [core:error] [pid 12:tid 13] a",
         "module='core' pid=12 level='error'"},
        {"2025-03-04 13:00:00.000 +03 [12] bob@shop LOG:  duration: 1.5 ms",
         "pid=12 user='bob' database='shop' duration_ms=1.5 level='info'"},
        {"2025-03-04 07:00:00 -03::@:[12]:ERROR:  division by zero", "level='error'"},
        {"2025-03-04T10:00:00.000000Z 0 [ERROR] [MY-000001] [Server] a",
         "thread=0 code='MY-000001' subsystem='Server' level='error'"},
        {"411:M 04 Mar 2025 10:00:00.000 # a", "pid=411 role='M' level='warning'"},
        {"{\"t\":{\"$date\":\"2025-03-04T10:00:00.000+00:00\"},\"s\":\"E\"}",
         "t={'$date':'2025-03-04T10:00:00.000+00:00'} s='E' level='error'"},
        {"E0304 10:00:00.000000     411 main.go:13] a b",
         "thread=411 caller='main.go:13' level='error'"},
        {"2025-03-04 10:00:00,000 - shop.db - ERROR - a b", "logger='shop.db' level='error'"},
        {"10:00:00.000 [main] WARN  shop.Db - a b",
         "thread='main' logger='shop.Db' level='warning'"},
        {"2025-03-04T10:00:00.000Z ERROR 7 --- [shop] [  main] s.Db   : a b",
         "pid=7 thread='main' logger='s.Db' level='error'"},
        {"E, [2025-03-04T10:00:00.000000 #7] ERROR -- shop: a b",
         "pid=7 logger='shop' level='error'"},
        {"[2025-03-04T10:00:00.000] [ERROR] shop - a b", "logger='shop' level='error'"},
        {"{\"level\":50,\"time\":1741082400000}", "level=50 time=1741082400000"},
        {"2025-03-04T10:00:00.000Z\tERROR\tshop/db.go:7\ta b\t{\"n\":1}",
         "n=1 caller='shop/db.go:7' level='error'"},
        {"2025/03/04 10:00:00 ERROR a b", "level='error'"},
        {"[04-Mar-2025 10:00:00 UTC] PHP Warning:  a", "level='warning'"},
        {"03-04 10:00:00.000  17  23 W Shop: a", "pid=17 thread=23 logger='Shop' level='warning'"},
        {"[2025-03-04 10:00:00,000] {p.py:5} INFO - ERROR count is 0",
         "caller='p.py:5' level='info'"},
        {"[2025-03-04 10:00:00] local.ERROR: a {\"n\":1} []", "logger='local' level='error'"},
        {"2025-03-04T10:00:00.000Z \033[31merror\033[39m: a", "level='error'"},
        {"[10:00:00.000] WARN (shop/7): a", "logger='shop' pid=7 level='warning'"},
        {"Start-Date: 2025-03-04  10:00:00", ""},
        {"Log started: 2025-03-04  10:00:00", ""},
        {"# Time: 2025-03-04T10:00:00.000000Z", ""},
        {"# Time: 250304 10:00:00", ""},
        {"{ \"PRIORITY\" : \"3\", \"__REALTIME_TIMESTAMP\" : \"1741082400000000\", \"MESSAGE\" : "
         "\"a\" }",
         "PRIORITY='3' __REALTIME_TIMESTAMP='1741082400000000' MESSAGE='a' message='a' "
         "level='error'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        read_log("", cases[i][0]);
        ASSERT_GOT(fields, cases[i][1]);
        ASSERT_GOT(times, "2025-03-04T10:00:00");
    }
}
END_TEST

START_TEST(all_that_a_line_says_of_its_time_counts)
{
    static const char *const lines[] = {
        "2025-03-04 16:00:00 +03 [411] a",
        "2025-03-04 18:45:00 +0545 a",
        "2025-03-04 10:00:00 -03 [411] a",
        "2025-03-04 14:00:00 CET a",
        "2025-03-04 15:00:00 UTC+2 a",
        "2025-03-04 14:00:00 (UTC+01:00) a",
        "2025-03-04 14:00:00 [+0100] a",
        "2025-03-04 13:00:00 [CET] a tag",
        "2025-03-04 13:00:00 (+05) a count",
        "2025-03-04 10:00:00 \u22120300 a",
        "2025-03-04 1:00:00PM a",
        "2025-03-04 01:00:00 p.m. a",
        "2025-03-04 01:00:00 P.M. a",
        "2025-03-04, 1:00:00 p. m. a",
        "2025-03-04, 1:00:00 p.\u00a0m. a",
        "2025-03-04, 1:00:00 μ.μ. a",
        "2025-03-04 05:00:00 Pacific Standard Time a",
        "2025-03-04 14:00:00 (Central European Standard Time) a",
        "2025-03-04 14:00:00 cet a",
        "2025-03-04 13:00:00 GET /a",
        "{\"time\":\"2025-03-04 08:00:00 est\"}",
        "Mar 4, 2025 1:00:00\u202fPM a",
        "Tue Mar  4 13:00:00 UTC 2025 a",
        "Tue Mar  4 08:00:00 AM EST 2025 a",
        "Tue 04 Mar 2025 01:00:00 PM UTC a",
        "Tue  4 Mar 13:00:00 GMT 2025 a",
        "Di 4. Mär 14:00:00 CET 2025 a",
        "mar. 04 mars 2025 14:00:00 CET a",
        "2025年  3月  4日 火曜日 22:00:00 JST a",
        "Tue Mar 04 2025 22:00:00 GMT+0900 (Japan Standard Time) a",
        "04.03.2025 13:00:00 a",
        "2025-03-04T13:00:00Z INFO order=7 date=2024-11-30T08:00:00Z",
        "2025-03-04T13:00:00Z INFO op=query time=1500000000",
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        read_log("", lines[i]);
        ck_assert_msg(strcmp(buffer_string(&got.times), " 2025-03-04T13:00:00") == 0, "%s gives%s",
                      lines[i], got.times.data);
        ASSERT_GOT(notices, "");
    }
    read_log("", "20250304-13:0:7:6|a");
    ASSERT_GOT(times, "2025-03-04T13:00:07.006");
    read_log("", "Mar  4 13:00:00.25 2021 a");
    ASSERT_GOT(times, "2021-03-04T13:00:00.250");
}
END_TEST

START_TEST(an_ambiguous_zone_is_named_with_its_remedy)
{
    read_log("", "2025-03-04 10:00:00 CST a");
    ASSERT_TOLD("several time zones are called CST, and it is read as -06:00; name the log's zone");
    read_log("timezone = +08:00", "2025-03-04 10:00:00 CST a");
    ASSERT_GOT(times, "2025-03-04T02:00:00");
    ASSERT_GOT(notices, "");
    read_log("", "Tue Mar  4 10:00:00 XYZT 2025 a");
    ASSERT_TOLD("the time zone XYZT is unknown");
    read_log("", "2025-03-04 10:00:00.000 AMT [7] LOG:  a");
    ASSERT_TOLD("the time zone AMT is unknown");
    read_log("", "2025-03-04 10:00:00 XYZT a\n2025-03-04 10:00:01 XYZT b");
    ASSERT_TOLD("the time zone XYZT is unknown");
    read_log("", "2025-03-04 10:00:00 W. Europe Standard Time a");
    ASSERT_TOLD("the time zone W. Europe Standard Time is unknown");
    read_log("[format mine]\nzones = XYZT=+2", "Tue Mar  4 10:00:00 XYZT 2025 a");
    ASSERT_GOT(times, "2025-03-04T08:00:00");
}
END_TEST

START_TEST(a_messages_first_word_is_no_part_of_its_time)
{
    static const char *const words[] = {
        "PM review", "p. m. x", "+1000 points", "Europe/Paris set", "2000 rows",
        "CET Is",    "cet is",  "XYZT is",      "(CET) is",         "Pacific Standard Time is"};
    static const char *const stamps[][2] = {{"", "2025-03-04 10:00"},
                                            {"", "Mar  4 10:00"},
                                            {"time_format = %F %T", "2025-03-04 10:00"}};
    for (size_t i = 0; i < COUNT_OF(words) * COUNT_OF(stamps); i++) {
        const char *word = words[i / COUNT_OF(stamps)], *stamp = stamps[i % COUNT_OF(stamps)][1];
        char *lines = must_format("%s:00 %s\n%s:01 a\n%s:02 b\n%s:03 %s", stamp, word, stamp, stamp,
                                  stamp, word);
        read_log(stamps[i % COUNT_OF(stamps)][0], lines);
        ASSERT_GOT(
            times,
            "2025-03-04T10:00:00 2025-03-04T10:00:01 2025-03-04T10:00:02 2025-03-04T10:00:03");
        ASSERT_GOT(notices, "");
        free(lines);
    }
}
END_TEST

START_TEST(the_files_lines_settle_the_parts_of_a_stamp)
{
    static const char *const cases[][2] = {
        {"2024-03-31 01:59:00 CET a\n2024-03-31 03:00:00 CEST b",
         "2024-03-31T00:59:00 2024-03-31T01:00:00"},
        {"2024-07-01 11:00:00 WEST Up\n2024-07-01 11:00:01 WEST going down",
         "2024-07-01T10:00:00 2024-07-01T10:00:01"},
        {"2025-03-04 10:00:00 a\n2025-03-04 11:00:01 +0100 INFO b",
         "2025-03-04T10:00:00 2025-03-04T10:00:01"},
        {"2025-03-04 10:00:00 a\nTue Mar  4 11:00:01 CET 2025 b",
         "2025-03-04T10:00:00 2025-03-04T10:00:01"},
        {"Mar  4 10:00:00 UTC 2025 a\nMar  4 01:00:00 PM UTC 2025 b",
         "2025-03-04T10:00:00 2025-03-04T13:00:00"},
        {"2025-03-04 10:00:00,104,INFO,a", "2025-03-04T10:00:00.104"},
        {"2025-03-04 10:00:00,904,a\n2025-03-04 10:00:01,004,b",
         "2025-03-04T10:00:00.904 2025-03-04T10:00:01.004"},
        {"2025-03-04 10:00:00,200,GET\n2025-03-04 10:00:01,404,GET",
         "2025-03-04T10:00:00 2025-03-04T10:00:01"},
        {"2025-03-04 10:00:00,99,INFO\n2025-03-04 10:00:01,100,INFO",
         "2025-03-04T10:00:00 2025-03-04T10:00:01"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        read_log("", cases[i][0]);
        ASSERT_GOT(times, cases[i][1]);
    }
    struct buffer lines = {0};
    for (int i = 0; i < 20; i++)
        buffer_format(&lines, "2025-03-04 10:00:%02d %sa\n", i, i < 12 ? "" : "+0100 ");
    read_log("", buffer_string(&lines));
    ASSERT_TOLD("is read as the start of the message");
    buffer_free(&lines);
}
END_TEST

START_TEST(a_json_lines_own_stamp_beats_its_data)
{
    static const char *const lines[] = {
        "{'level':30,'time':1741082400000,'time':'2015-11-07T03:31:47Z'}",
        "{'level':30,'time':1741082400000,'time':25,'time':1500000000}",
        "{'@timestamp':'2025-03-04T10:00:00Z','time':1200000000}",
        "{'time':1200000000,'@timestamp':'2025-03-04T10:00:00Z'}",
        "{'ts':1741082400,'time':'2015-11-07T03:31:47Z'}",
        "{'timestamp':1741082400}\n{'time':'2015-11-07T03:31:47Z','timestamp':1741082400}",
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        char *json = must_strdup(lines[i]);
        for (char *at = json; (at = strchr(at, '\''));)
            *at = '"';
        read_log("", json);
        ck_assert_str_eq(strrchr(buffer_string(&got.times), ' '), " 2025-03-04T10:00:00");
        free(json);
    }
}
END_TEST

/* A followed log is surveyed when it has no more than that. */
START_TEST(a_first_line_needs_no_others_if_its_stamp_is_plain)
{
    static const char *const cases[][2] = {
        {"web-1  | 2025-01-01T10:00:00Z a", "2025-01-01T10:00:00"},
        {"starting\nweb | 2025-01-01T10:00:00Z a", "none 2025-01-01T10:00:00"},
        {"my tool 2025-03-04 13:59:59 a", "2025-03-04T13:59:59"},
        {"node up 1741096799 a", "2025-03-04T13:59:59"},
        {"expired 2025-01-01 10:00:00", "none"},
        {"Not-After: 2030-01-01 10:00:00", "none"},
        {"copied 1500000000 bytes", "none"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        read_log("", cases[i][0]);
        ASSERT_GOT(times, cases[i][1]);
    }
}
END_TEST

START_TEST(a_later_line_settles_the_order_of_day_and_month)
{
    read_log("", "01/02/2024 10:00:00 a\n13/02/2024 10:00:00 b");
    ASSERT_GOT(times, "2024-02-01T10:00:00 2024-02-13T10:00:00");
    read_log("", "01/02/2024 10:00:00 a\n01/13/2024 10:00:00 b");
    ASSERT_GOT(times, "2024-01-02T10:00:00 2024-01-13T10:00:00");
    read_log("", "03/04/2025 10:00:00 when the file was written");
    ASSERT_GOT(times, "2025-03-04T10:00:00");
    read_log("", "01/02/2024 10:00:00 a\n01/02/2024 10:00:01 b");
    ASSERT_GOT(times, "none none");
    ASSERT_TOLD("the dates are ambiguous");
}
END_TEST

START_TEST(years_days_and_the_repeated_hour_follow_the_lines)
{
    read_log("", "Feb 20 10:00:00 a\nJul  1 10:00:00 b\nDec 31 10:00:00 c\nMar  4 10:00:00 d");
    ASSERT_GOT(times,
               "2024-02-20T10:00:00 2024-07-01T10:00:00 2024-12-31T10:00:00 2025-03-04T10:00:00");
    ASSERT_TOLD("put the first in 2024");
    read_log("", "Jan  1 00:00:01 a\nDec 31 23:59:59 late\nMar  4 10:00:00 c");
    ASSERT_GOT(times, "2025-01-01T00:00:01 2024-12-31T23:59:59 2025-03-04T10:00:00");
    read_log("time_format = %T", "12:00:00 a\n23:00:00 b\n13:30:00 c");
    ASSERT_GOT(times, "2025-03-03T12:00:00 2025-03-03T23:00:00 2025-03-04T13:30:00");
    read_log_of(1761442200, "timezone = CET-1CEST,M3.5.0,M10.5.0/3",
                "2025-10-26 02:30:00 a\n2025-10-26 02:50:00 b\n2025-10-26 02:30:00 c");
    ASSERT_GOT(times, "2025-10-26T00:30:00 2025-10-26T00:50:00 2025-10-26T01:30:00");
}
END_TEST

START_TEST(a_time_within_the_line_counts_if_most_lines_have_one)
{
    read_log("", "tool 2025-03-04 10:00:00: a\ntool 2025-03-04 10:00:01: b");
    ASSERT_GOT(times, "2025-03-04T10:00:00 2025-03-04T10:00:01");
    read_log("", "2025-03-04 10:00:00 a\nexpires 2030-01-01 00:00:00\n1500000000 rows\n2025-03-04 "
                 "10:00:01 b");
    ASSERT_GOT(times, "2025-03-04T10:00:00 none none 2025-03-04T10:00:01");

    struct buffer lines = {0};
    for (int i = 0; i < 10; i++)
        buffer_format(&lines, "node-%d up 174108240%d a\n", i, i);
    read_log("", buffer_string(&lines));
    ck_assert_str_eq(strrchr(buffer_string(&got.times), ' '), " 2025-03-04T10:00:09");
    ASSERT_TOLD("the number in column 3 is read as the time");
    buffer_free(&lines);
}
END_TEST

START_TEST(the_parts_of_a_wrapped_line_are_joined_and_parsed)
{
    read_log("", "2025-03-04T10:00:00.1Z stdout P {\"level\":\"error\",\n"
                 "2025-03-04T10:00:00.2Z stderr F n=2\n"
                 "2025-03-04T10:00:00.3Z stdout F \"message\":\"a\"}\n"
                 "2025-03-04T10:00:00.4Z stdout P b");
    ASSERT_GOT(times, "2025-03-04T10:00:00.100 2025-03-04T10:00:00.200 2025-03-04T10:00:00.400");
    ASSERT_GOT(fields,
               "level='error' message='a' stream='stdout' n=2 stream='stderr' message='n=2' "
               "stream='stdout' partial=true message='b'");
    read_log("", "{\"log\":\"n=1 \",\"stream\":\"stdout\",\"time\":\"2025-03-04T10:00:00Z\"}\n"
                 "{\"log\":\"m=2\\n\",\"stream\":\"stdout\",\"time\":\"2025-03-04T10:00:01Z\"} \n");
    ASSERT_GOT(times, "2025-03-04T10:00:00");
    ASSERT_GOT(fields, "n=1 m=2 stream='stdout' message='n=1 m=2'");
}
END_TEST

START_TEST(a_value_keeps_its_spelling)
{
    static const char *const values[] = {"1.1",
                                         "1.10",
                                         "1.0",
                                         "007",
                                         "1e3",
                                         "12e45",
                                         "-0",
                                         "-0.0",
                                         "0.00001",
                                         "0.12345678901234567891",
                                         "99999999999999999999",
                                         "-7"};
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        char *line = must_format("v=%s", values[i]), *quoted = must_format(" v='%s'", values[i]);
        read_log("", line);
        const char *fields = buffer_string(&got.fields);
        ck_assert_msg(strcmp(fields + 1, line) == 0 || strcmp(fields, quoted) == 0, "%s gives%s",
                      line, fields);
        free(line);
        free(quoted);
    }
}
END_TEST

START_TEST(users_extend_the_table)
{
    read_log(
        "[format till]\npattern = ^till (?<till>\\d+) (?<level>\\S+) (?<time>\\S+) (?<payload>.*)\n"
        "time_format = %Y%m%d/%H%M\nlevels = !!=error\u00a0ok=info",
        "till 7 !! 20250304/1000 sum=3");
    ASSERT_GOT(times, "2025-03-04T10:00:00");
    ASSERT_GOT(fields, "sum=3 till=7 level='error'");
    read_log("[format mine]\ntime_field = at\nlevel_field = sev", "at=1741082400 sev=W");
    ASSERT_GOT(times, "2025-03-04T10:00:00");
    ASSERT_GOT(fields, "at=1741082400 sev='W' level='warning'");
    read_log("[format mine]\nlevel_field = sev\nlevels = oops=error", "sev=OOPS");
    ASSERT_GOT(fields, "sev='OOPS' level='error'");
    read_log("[format redis]\npattern = ^never", "411:M 04 Mar 2025 10:00:00.000 # a");
    ASSERT_GOT(fields, "");
    read_log("pattern = ^(?<a>0+)+\\1$", "0000000000000000000000000000000000000000!");
    ASSERT_TOLD("a pattern was abandoned");
}
END_TEST

START_TEST(a_bad_format_names_its_line)
{
    static const char *const cases[][2] = {
        {"pattern = (", "weave.conf:3: pattern: column 2: missing closing parenthesis"},
        {"levels = LOG=loud", "weave.conf:3: levels: expected a word and its level"},
        {"zones = CST", "weave.conf:3: zones: expected an abbreviation and its offset"},
        {"months = jan feb", "weave.conf:3: months: expected 12 names, not 2"},
        {"wraps = line", "weave.conf:3: wraps needs a pattern too"},
        {"time_format = %Q", "weave.conf:3: time_format: '%Q' is unknown"},
        {"patern = a", "did you mean 'pattern'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *settings = must_format("[format mine]\n%s", cases[i][0]);
        read_log(settings, "");
        ASSERT_TOLD(cases[i][1]);
        free(settings);
    }
}
END_TEST

UNIT_SUITE("log formats", common_software_needs_no_settings,
           all_that_a_line_says_of_its_time_counts, an_ambiguous_zone_is_named_with_its_remedy,
           a_messages_first_word_is_no_part_of_its_time,
           the_files_lines_settle_the_parts_of_a_stamp, a_json_lines_own_stamp_beats_its_data,
           a_first_line_needs_no_others_if_its_stamp_is_plain,
           a_later_line_settles_the_order_of_day_and_month,
           years_days_and_the_repeated_hour_follow_the_lines,
           a_time_within_the_line_counts_if_most_lines_have_one,
           the_parts_of_a_wrapped_line_are_joined_and_parsed, a_value_keeps_its_spelling,
           users_extend_the_table, a_bad_format_names_its_line)
