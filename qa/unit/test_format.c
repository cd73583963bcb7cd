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

UNIT_SUITE("words", lengths_and_values_are_short)
