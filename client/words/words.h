/* Times, lengths and values in a few characters, and times as users type them, in the zone TZ. */
#pragma once

#include "client/words/times.h"

/* Returned by value, so that `say_x(...).text` can be an argument. */
struct words {
    char text[64];
};

/* What does not fit is cut off. */
struct words say(const char *format, ...) PRINTF_LIKE(1);

/* Three significant digits: "280ms", "1.50s", "2m05s". */
struct words say_length(int64_t ns);
/* The same with no idle zeros: "10ms", "2s". */
struct words say_round_length(int64_t ns);
/* With its sign. */
struct words say_offset(int64_t ns);
/* "312", "1.2M". */
struct words say_count(double count);
struct words say_value(const struct series *series, double value);

/* "14:02:07.300", with the digits that tell apart times `resolution` ns from each other. */
struct words say_time(int64_t time, int64_t resolution);
/* In the format of strftime(3). */
struct words say_date(int64_t time, const char *format);
/* Seconds since 1970 with nine decimals, after an @: it reads back exactly. */
struct words say_exact_time(int64_t time);
/* What the zone adds to UTC, in ns. */
int64_t local_offset(int64_t time);

/* "[YYYY-MM-DD] HH:MM[:SS[.FRACTION]]" on the day of `near`, "+2s" or "-1.5m" from it, or
 * "@SECONDS". */
bool parse_time(const char *text, int64_t near, int64_t *time);
/* "250ms", "1.5h". */
bool parse_length(const char *text, int64_t *ns);
