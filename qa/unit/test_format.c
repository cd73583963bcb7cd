#include "client/base/pcp.h"
#include "client/feed/value.h"
#include "metrics/util/format.h"
#include "qa/unit/unit.h"

START_TEST(lengths_and_values_are_short)
{
    const struct series bytes = {.units = {.dimSpace = 1, .dimTime = -1}};

    ck_assert_str_eq(format_duration(999).text, "999ns");
    ck_assert_str_eq(format_duration(999999).text, "1.00ms");
    ck_assert_str_eq(format_duration(125 * SECOND).text, "2m05s");
    ck_assert_str_eq(format_duration(3599900 * MILLISECOND).text, "1h00m");
    ck_assert_str_eq(format_offset(-3210 * MICROSECOND).text, "-3.21ms");
    ck_assert_str_eq(format_count(1234567).text, "1.2M");
    ck_assert_str_eq(format_value(&bytes, 1.4 * MEBIBYTE).text, "1.4MB/s");
    ck_assert_str_eq(format_value(&(struct series){.is_utilisation = true}, 0.94).text, "94%");
}

/* The data run from 21:00 on 25 December 2026 to 03:00, in a zone one hour ahead of UTC. */
START_TEST(the_window_options_and_the_dashboard_read_times_alike)
{
    const int64_t start = INT64_C(1798228800) * SECOND, hour = 3600 * SECOND;
    const struct time_range data = {start, start + 6 * hour};
    const struct {
        const char *text;
        int64_t after;
    } times[] = {
        {"21:37:34.3159", 2254 * SECOND + 315900 * MICROSECOND},
        {"21:37:34,5", 2254500 * MILLISECOND},
        {"22:00", hour},
        {"01:00", 4 * hour},
        {"22:00Z", 2 * hour},
        {"2026-12-26", 3 * hour},
        {"2026-12-25 22:00:00", hour},
        {"2026-12-25T22:00:00.000000001Z", 2 * hour + 1},
        {"@2026-12-25T16:00:00-05:00", hour},
        {"@1798228801.5", 1500 * MILLISECOND},
        {"+250ms", 250 * MILLISECOND},
    };
    struct error error;
    int64_t time;

    setenv("TZ", "CET-1", 1);
    tzset();
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        struct time_range window = data;
        ck_assert_msg(parse_time(times[i].text, start, data, &time), "%s", times[i].text);
        ck_assert_int_eq(time - start, times[i].after);
        ck_assert(pcp_parse_window(times[i].text, NULL, &window.start, &window.end, &error));
        ck_assert_int_eq(window.start, time);
        window = data;
        ck_assert(pcp_parse_window(NULL, times[i].text, &window.start, &window.end, &error));
        ck_assert_int_eq(window.end, time);
    }
    ck_assert(parse_time("22:00", data.end, data, &time));
    ck_assert_int_eq(time - start, hour);
    ck_assert(!parse_time("22:00.5", start, data, &time));
    ck_assert(!parse_time("25:00", start, data, &time));
}

UNIT_SUITE("words", lengths_and_values_are_short,
           the_window_options_and_the_dashboard_read_times_alike)
