#include "metrics/event/event.h"
#include "metrics/event/json.h"
#include "metrics/log/parser.h"
#include "metrics/log/spans.h"
#include "metrics/log/timestamp.h"
#include "pmda/source/log/names.h"
#include "pmda/source/log/settings.h"
#include "qa/unit/unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define NOON INT64_C(1736942400) /* 2025-01-15T12:00:00Z */

static struct log_settings settings;
static struct log_parser *parser;
static struct log_entry entry;
static struct buffer seen;
static struct error error;

static bool try_settings(const char *keys)
{
    char *text = must_format("[log app]\n%s\n", keys);
    struct config *config = config_parse("weave.conf", text_of(text), &error);
    ck_assert_msg(config != NULL, "%s", error.message);
    log_parser_free(parser);
    log_settings_clear(&settings);
    bool good = log_settings_read(&settings, config, &config->sections[0], &error);
    parser = log_parser_new(&settings.format);
    log_parser_set_now(parser, (NOON + 3600) * SECOND);
    config_free(config);
    free(text);
    return good;
}

static void configure(const char *keys)
{
    setenv("TZ", "UTC", 1);
    tzset();
    ck_assert_msg(try_settings(keys), "%s", error.message);
}

/* The fields of each entry, with the bytes arriving `step` at a time. `entry` is the last. */
static const char *read_in_steps(struct text bytes, size_t step, enum log_sequel last)
{
    struct log_cursor cursor = {0};
    struct log_entry next;
    seen.length = 0;
    for (size_t taken = 0, offered = 0; offered < bytes.length;) {
        offered += min_size(step, bytes.length - offered);
        enum log_sequel sequel = offered == bytes.length ? last : SEQUEL_ANY;
        for (size_t size = 1; size > 0; taken += size) {
            size = log_parser_take(
                parser, &cursor, (struct text){bytes.data + taken, offered - taken}, sequel, &next);
            if (size > 0 && next.role != ROLE_NONE) {
                entry = next;
                json_add_fields(&seen, entry.fields);
            }
        }
    }
    for (size_t i = 0; i < seen.length; i++)
        seen.data[i] = seen.data[i] == '"' ? '\'' : seen.data[i];
    return buffer_string(&seen);
}

static const char *read_all(const char *bytes)
{
    return read_in_steps(text_of(bytes), SIZE_MAX, SEQUEL_NONE);
}

static void assert_time(const char *line, int64_t seconds_past_noon, int64_t nanoseconds)
{
    read_all(line);
    ck_assert_msg(entry.has_time, "no time in %s", line);
    int64_t off = entry.time - (NOON + seconds_past_noon) * SECOND - nanoseconds;
    ck_assert_msg(off == 0, "%s is off by %lld ns", line, (long long)off);
}

START_TEST(well_known_times)
{
    static const struct {
        const char *line;
        int64_t nanoseconds;
    } cases[] = {
        {"2025-01-15T12:00:00Z a", 0},
        {"2025-01-15T13:00:00.123456789123+01:00 a", 123456789},
        {"2025-01-15 06:30:00,250 -0530 INFO a", 250000000},
        {"2025-01-15 09:00:00.5-03 a", 500000000},
        {"2025-01-15 12:00:00 -12 degrees", 0},
        {"2025-01-15 12:00:00,200,GET", 0},
        {"2025/01/15 12:00:00 [error] 7#7: a", 0},
        {"[2025-01-15 12:00:00 UTC] a", 0},
        {"2025-01-15 12:00:00 PM a", 0},
        {"2025-01-15\u00a012:00:00 a", 0},
        {"20250115T120000Z a", 0},
        {"ERROR 2025-01-15 12:00:00 a", 0},
        {"\033[32m2025-01-15 12:00:00\033[0m a", 0},
        {"Jan 15 12:00:00 web1 sshd[7]: a", 0},
        {"<34>JAN 15 12:00:00 web1 a", 0},
        {"<165>1 2025-01-15T12:00:00.003Z web1 a", 3000000},
        {"::1 - bob [15/Jan/2025:05:00:00 -0700] \"GET / HTTP/1.1\" 200 5", 0},
        {"[Wed Jan 15 12:00:00.000007 2025] [core:error] a", 7000},
        {"Wed Jan 15 12:00:00 UTC 2025 a", 0},
        {"Wed, 15 Jan 2025 12:00:00 GMT a", 0},
        {"15-Jan-2025 12:00:00.001 INFO a", 1000000},
        {"1736942400 a", 0},
        {"1736942400.000000001 a", 1},
        {"1736942400123 a", 123000000},
        {"1736942400123456789", 123456789},
        {"{\"ts\":1736942400.123456,\"msg\":\"a\"}", 123456000},
        {"{\"t\":5,\"@timestamp\":\"2025-01-15T12:00:00Z\"}", 0},
        {"level=info time=\"2025-01-15 12:00:00\" msg=a", 0},
    };
    configure("");
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_time(cases[i].line, 0, cases[i].nanoseconds);
    assert_time("2025-01-15 01:00:00 AM a\n2025-01-15 01:00:07.5 PM +0100 b", 7, 500000000);
    assert_time("Dec 31 12:00:00 last year's", -15 * 86400, 0);
    assert_time("Jan  5 12:00:00 a", -10 * 86400, 0);
}
END_TEST

START_TEST(what_is_not_the_lines_time_is_left_alone)
{
    static const char *const lines[] = {
        "the certificate expires 2030-01-01 00:00:00",
        "01/02/2025 12:00:00 day or month first?",
        "2025-02-30 12:00:00 a",
        "2025-01-15 25:00:00 a",
        "9999-01-15 12:00:00 a",
        "4155550123 called",
        "job[1736942400]: a",
        "May 5 apples",
    };
    configure("");
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        read_all(lines[i]);
        ck_assert_msg(!entry.has_time, "%s", lines[i]);
    }
    configure("time_format = none");
    read_all("2025-01-15 12:00:00 a");
    ck_assert(!entry.has_time);
}
END_TEST

START_TEST(configured_times)
{
    configure("time_format = %d/%m/%y %I:%M:%S.%f %p\ntimezone = -05:00");
    assert_time("web1 15/01/25 07:00:00.25 AM a", 0, 250000000);
    configure("time_format = %T");
    assert_time("12:00:01 a", 1, 0);
    assert_time("23:00:00 yesterday", -13 * 3600, 0);
    configure("time_field = at");
    assert_time("{\"time\":1736942401,\"at\":1736942402000}", 2, 0);
    configure("pattern = done at (?<time>.*)");
    assert_time("job done at 2025-01-15 12:00:03", 3, 0);
}
END_TEST

/* A reader takes a short cut where a time starts as the last one did. */
START_TEST(a_time_reads_the_same_after_any_other)
{
    static const char *const times[] = {
        "2025-01-15T12:00:00.000000Z", "2025-01-15T12:00:00.123456789+01:00",
        "2025-01-15 11:00:59,123",     "Jan 15 10:00:00",
        "15/Jan/2025:12:00:00 +0100",  "Wed Jan 15 12:00:00.5 2025"};
    static const char *const endings[] = {"",
                                          " x",
                                          " PM",
                                          " UTC",
                                          " +0200",
                                          " app",
                                          "]",
                                          ",5,",
                                          " [+0100] a line",
                                          " [7] a line",
                                          " (CET) a line"};
    static const char noise[] = "01234567890569 .,:+Zx";
    struct log_cursor cursor = {0};
    struct log_notices notices = {0};
    const struct timestamp_reader unused = {&settings.format, &cursor, &notices,
                                            .now = 1750000000 * SECOND};
    const struct time_formats *formats = &settings.format.known.any.time_formats;
    struct timestamp_reader seasoned = unused;
    configure("");
    unsigned seed = 1;
    for (int round = 0; round < 100000; round++) {
        char line[64];
        int length = snprintf(line, sizeof line, "%s%s", times[round / 50 % COUNT_OF(times)],
                              endings[rand_r(&seed) % COUNT_OF(endings)]);
        for (int changes = rand_r(&seed) % 3; changes > 0; changes--)
            line[rand_r(&seed) % length] = noise[rand_r(&seed) % strlen(noise)];
        struct timestamp_reader fresh = unused;
        int64_t expected = 0, got = 0;
        if (timestamp_read(&fresh, formats, text_of(line), &expected) !=
                timestamp_read(&seasoned, formats, text_of(line), &got) ||
            got != expected)
            ck_abort_msg("round %d: %s", round, line);
    }
}
END_TEST

START_TEST(each_log_has_its_own_zone)
{
    const int64_t july = 181 * 86400, october = 284 * 86400 - 12 * 3600;
    configure("timezone = europe/paris");
    assert_time("2025-01-15 12:00:00 a", -3600, 0);
    assert_time("2025-07-15 12:00:00 b", july - 7200, 0);
    assert_time("2025-07-15 12:00:00Z b", july, 0);
    /* 02:00 to 03:00 comes twice. */
    assert_time("2025-10-26 02:10:00 a\n2025-10-26 02:40:00 b", october + 2400, 0);
    assert_time("2025-10-26 02:40:00 a\n2025-10-26 02:20:00 b", october + 4800, 0);
    assert_time("2025-10-26 02:40:00\n2025-10-26 02:20:00\n2025-10-26 02:50:00", october + 6600, 0);
}
END_TEST

START_TEST(zones_agree_with_the_c_library)
{
    static const char *const names[] = {
        "Europe/Paris",      "Europe/Dublin", "America/New_York", "Australia/Lord_Howe",
        "Africa/Casablanca", "Asia/Kolkata",  "America/Nuuk",     "EST5EDT,M3.2.0,M11.1.0",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char *key = must_format("timezone = %s", names[i]);
        configure(key);
        free(key);
        setenv("TZ", names[i], 1);
        tzset();
        for (int64_t time = NOON - 20 * 365 * 86400; time < 2 * NOON; time += 23 * 3600 + 1800)
            if (zone_offset_at(settings.format.zone, time) != zone_offset_at(NULL, time))
                ck_abort_msg("%s differs at %lld", names[i], (long long)time);
    }
}
END_TEST

START_TEST(lines_become_typed_fields)
{
    static const char *const cases[][3] = {
        {"", "Trace written, x = 1", "{'message':'Trace written, x = 1'}"},
        {"", "[WARN] low", "{'message':'[WARN] low','level':'warning'}"},
        {"", "{\"msg\":\"a\",\"n\":1.5,\"o\":{\"p\": []},\"severity\":\"E\"}",
         "{'msg':'a','n':1.5,'o':{'p':[]},'severity':'E','message':'a','level':'error'}"},
        {"", "{\"message\":\"NaN\\\"\",\"n\":-Infinity},", "{'message':'NaN\\'','n':'-Infinity'}"},
        {"", "{\"message\":\",}\",\"n\":[1,], }", "{'message':',}','n':[1]}"},
        {"", "n=3 id=007 ok=true n=4 message=\"a \\\"b\\\"\" e=",
         "{'n':3,'id':'007','ok':true,'message':'a \\'b\\'','e':''}"},
        {"", "1736942400 INFO n=3", "{'n':3,'message':'1736942400 INFO n=3','level':'info'}"},
        {"", "set n=3", "{'message':'set n=3'}"},
        {"format = logfmt", "set n=3", "{'set':true,'n':3,'message':'set n=3'}"},
        {"format = plain", "n=3", "{'message':'n=3'}"},
        {"pattern = ^x\npattern = (?<code>\\d+) ; (?<rare>!)?(?<message>.*)", "404 ; 12",
         "{'code':404,'message':'12'}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        configure(cases[i][0]);
        ck_assert_str_eq(read_all(cases[i][1]), cases[i][2]);
        ck_assert(!entry.unparsed);
    }
    ck_assert_str_eq(read_all("other"), "{'message':'other'}");
    ck_assert(entry.unparsed);
    configure("");
    ck_assert_str_eq(read_all("{broken"), "{'message':'{broken'}");
    ck_assert(entry.unparsed);
}
END_TEST

START_TEST(files_as_they_are_saved_read_the_same_however_they_arrive)
{
    static const struct {
        const char *keys;
        struct text bytes;
    } cases[] = {
        {"", TEXT("ab\ncé\n")},
        {"", TEXT("\xef\xbb\xbf"
                  "ab\r\n\r\n \ncé")},
        {"", TEXT("ab\rcé\r")},
        {"", TEXT("ab\n\0\0\0\0\0\0\0\0cé\n")},
        {"", TEXT("\xff\xfe"
                  "a\0b\0\r\0\n\0c\0\xe9\0\n\0")},
        {"", TEXT("\0a\0b\0\n\0c\0\xe9")},
        {"encoding = Latin1", TEXT("ab\nc\xe9\n")},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        configure(cases[i].keys);
        for (size_t step = 1; step < 20; step++) {
            const char *read = read_in_steps(cases[i].bytes, step, SEQUEL_NONE);
            ck_assert_msg(strcmp(read, "{'message':'ab'}{'message':'cé'}") == 0, "%zu: %s", i,
                          read);
        }
    }
}
END_TEST

START_TEST(half_a_line_waits)
{
    configure("");
    ck_assert_str_eq(read_in_steps(TEXT("a\njob "), 1, SEQUEL_NEW_ENTRY), "{'message':'a'}");
    ck_assert_str_eq(read_in_steps(TEXT("job "), 1, SEQUEL_LATE),
                     "{'partial':true,'message':'job '}");
    ck_assert_str_eq(read_in_steps(TEXT("a\n1%\r2%\r3%\n"), 1, SEQUEL_ANY),
                     "{'message':'a'}{'message':'1%\\r2%\\r3%'}");
}
END_TEST

START_TEST(a_long_line_is_one_entry_and_is_marked)
{
    configure("");
    for (int length = 70000; length < 3000000; length *= 5) {
        char *bytes = must_format("%0*d\nok\n", length, 0);
        const char *read = read_in_steps(text_of(bytes), 65536, SEQUEL_ANY);
        ck_assert_str_eq(strrchr(read, ','), ",'cut':true}{'message':'ok'}");
        ck_assert_uint_lt(strlen(read), EVENT_FIELDS_MAX + 100);
        free(bytes);
    }
}
END_TEST

START_TEST(entries_are_joined)
{
    static const char *const keys[] = {"join = indented", "join = untimed", "entry_pattern = ^\\d"};
    const struct text bytes = TEXT("1736942400 a\n\tat b\n\nCaused by: c\n\n1736942401 d\n e\n");
#define FIRST "{'message':'1736942400 a\\n\\tat b\\n\\nCaused by: c'}"
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        configure(keys[i]);
        ck_assert_str_eq(read_in_steps(bytes, 1, SEQUEL_ANY), FIRST);
        ck_assert_str_eq(read_in_steps(bytes, 7, SEQUEL_NEW_ENTRY),
                         FIRST "{'message':'1736942401 d\\n e'}");
        ck_assert_uint_eq(entry.lines, 2);
    }
    configure("join = indented\npattern = ^(?<n>\\d) (?<message>.*)$");
    ck_assert_str_eq(read_all("1 a\n b"), "{'n':1,'message':'a\\n b'}");
}
END_TEST

START_TEST(patterns_start_and_end_spans)
{
    configure(
        "start_pattern = begin (?<key>\\w+)\nend_pattern = end (?<key>\\w+) ?(?<status>\\w*)");
    read_all("begin 7");
    uint64_t key = entry.key;
    ck_assert_int_eq(entry.role, ROLE_START);
    read_all("end 7 3");
    ck_assert(entry.role == ROLE_END && entry.key == key && entry.has_status && entry.status == 3);
    read_all("end 8 FAILED");
    ck_assert(entry.key != key && entry.status == 1);
    read_all("end 8 OK");
    ck_assert(entry.has_status && entry.status == 0);
    read_all("end 8");
    ck_assert(!entry.has_status);

    configure("start_pattern = begin\nend_pattern = end\nspan_key = job");
    read_all("{\"job\":\"7\",\"msg\":\"begin\"}");
    ck_assert(entry.role == ROLE_START && entry.key == key);
    read_all("begin without a key");
    ck_assert_int_eq(entry.role, ROLE_POINT);
}
END_TEST

static bool note_start(void *context, struct log_span *span, const struct log_entry *line)
{
    (void)line;
    buffer_format(context, "(%d ", (int)span->key);
    return true;
}

static bool note_end(void *context, struct log_span *span, const struct log_span_end *end)
{
    buffer_format(context, "%d:%s@%d) ", (int)span->key, span_state_name(end->state),
                  (int)end->time);
    return true;
}

static const struct log_span_output noting = {note_start, note_end};

static bool pair(struct log_spans *spans, enum log_role role, uint64_t key, int64_t time)
{
    return log_spans_pair(
        spans, &(struct log_entry){.role = role, .key = key, .has_time = true, .time = time});
}

START_TEST(a_span_ends_with_its_line_its_timeout_or_another_start)
{
    struct log_spans spans = {.output = &noting, .context = &seen, .timeout = 10};
    seen.length = 0;
    ck_assert(pair(&spans, ROLE_START, 1, 0) && pair(&spans, ROLE_START, 2, 1));
    ck_assert(!pair(&spans, ROLE_POINT, 1, 2) && !pair(&spans, ROLE_END, 3, 2));
    ck_assert(pair(&spans, ROLE_START, 1, 3) && pair(&spans, ROLE_END, 1, 13));
    ck_assert(!pair(&spans, ROLE_END, 2, 14) && pair(&spans, ROLE_START, 4, 15));
    log_spans_finish(&spans, 20);
    ck_assert_str_eq(buffer_string(&seen), "(1 (2 1:unfinished@3) (1 1:done@13) 2:unfinished@11) "
                                           "(4 4:unfinished@20) ");
    log_spans_clear(&spans);
}
END_TEST

START_TEST(running_spans_are_limited)
{
    struct log_spans spans = {.output = &noting, .context = &seen};
    for (uint64_t key = 1; key <= LOG_SPANS_MAX; key++)
        pair(&spans, ROLE_START, key, 0);
    ck_assert(!pair(&spans, ROLE_START, 0, 0));
    ck_assert(pair(&spans, ROLE_END, 7, 0));
    ck_assert(!pair(&spans, ROLE_END, 7, 0));
    ck_assert(pair(&spans, ROLE_START, 0, 0));
    log_spans_clear(&spans);
}
END_TEST

START_TEST(malformed_text_is_replaced_and_the_rest_is_kept)
{
    configure("encoding = utf-16le");
    ck_assert_str_eq(read_in_steps(TEXT("\x3d\xd8\x00\xde\x3d\xd8z\0\n\0!"), 1, SEQUEL_NONE),
                     "{'message':'😀\ufffdz'}{'message':'\ufffd'}");
    configure("encoding = windows-1252");
    ck_assert_str_eq(read_all("\x80\x81\x80\x93"), "{'message':'€\ufffd€“'}");
}
END_TEST

START_TEST(bad_settings_name_the_cause)
{
    static const char *const cases[][2] = {
        {"timezone = Europe/Pariss", "weave.conf:2: timezone: 'Europe/Pariss' is unknown"},
        {"timezone = ../../../etc/localtime", "is unknown"},
        {"timezone = Europe", "is unknown"},
        {"timezone = UTC+2", "east or west"},
        {"time_format = yyyy-MM-dd", "a format with the hour"},
        {"time_format = %H %Q", "'%Q' is unknown"},
        {"pattern = (?<a>b", "pattern: column 7: missing closing parenthesis"},
        {"format = xml", "or the name of a [format] with a pattern, not 'xml'"},
        {"start_pattern = a", "need both"},
        {"start_pattern = (?<key>a)\nend_pattern = b",
         "weave.conf:3: this pattern lacks the group"},
        {"join = untimed\nentry_pattern = a", "not both"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ck_assert_msg(!try_settings(cases[i][0]), "%s", cases[i][0]);
        ck_assert_msg(strstr(error.message, cases[i][1]), "%s", error.message);
    }
}
END_TEST

START_TEST(shredded_bytes_are_told_from_lines)
{
    unsigned seed = 1;
    for (int round = 0; round < 1000; round++) {
        char noise[64];
        for (size_t i = 0; i < sizeof noise; i++)
            noise[i] = (char)(rand_r(&seed) >> 8);
        ck_assert(log_looks_shredded((struct text){noise, sizeof noise}));
    }
    ck_assert(log_looks_shredded(TEXT("UUUUUUUUUUUUUUUUUUUUUUUUUUUUUUUUUUUUUUline 9\n")));
    ck_assert(!log_looks_shredded(TEXT("")) && !log_looks_shredded(TEXT("a\n")));
    ck_assert(!log_looks_shredded(TEXT("サーバーを起動しました。サーバーを起動しました。\n")));
    ck_assert(!log_looks_shredded(TEXT("\xff\xfes\0t\0a\0r\0t\0e\0d\0\r\0\n\0")));
    ck_assert(!log_looks_shredded(TEXT("caf\xe9 cr\xe8me ouvert\n")));
}
END_TEST

START_TEST(rotated_names)
{
    static const char *const rotated[] = {"a.log.1", "a.log-20250115", "a.log.2025-01-15_12.gz",
                                          "a.log.old"};
    static const char *const others[] = {"a.log", "a.log.key", "a.log1", "a.log.1x", ".a.log.1"};
    for (size_t i = 0; i < COUNT_OF(rotated); i++)
        ck_assert(log_name_is_rotated("*.log", rotated[i], log_name_uncompressed(rotated[i])));
    for (size_t i = 0; i < COUNT_OF(others); i++)
        ck_assert(!log_name_is_rotated("*.log", others[i], strlen(others[i])));
    ck_assert(log_name_is_related("a.log", "a.log.Monday"));
    ck_assert(log_name_is_related("a.log", "a-2025-01-15.log.gz"));
    ck_assert(!log_name_is_related("a.log", "a-error.log"));
    ck_assert(log_name_derives_from("a-20250115.log", "a.log"));
    ck_assert(log_name_derives_from("a.log.1.old", "a.log"));
    ck_assert(log_name_derives_from("a.log.1", "a.log.tmp"));
    ck_assert(!log_name_derives_from("a-error.log", "a.log"));
    ck_assert(!log_name_derives_from("a-2.log", "a-1.log"));
}
END_TEST

UNIT_SUITE("log", well_known_times, what_is_not_the_lines_time_is_left_alone, configured_times,
           a_time_reads_the_same_after_any_other, each_log_has_its_own_zone,
           zones_agree_with_the_c_library, lines_become_typed_fields,
           files_as_they_are_saved_read_the_same_however_they_arrive, half_a_line_waits,
           a_long_line_is_one_entry_and_is_marked, entries_are_joined, patterns_start_and_end_spans,
           a_span_ends_with_its_line_its_timeout_or_another_start,
           malformed_text_is_replaced_and_the_rest_is_kept, running_spans_are_limited,
           bad_settings_name_the_cause, shredded_bytes_are_told_from_lines, rotated_names)
