/* Times, durations and counts as text, and as users type them. Dates are in the zone TZ. */
#pragma once

#include "metrics/util/text.h"
#include "metrics/util/time_range.h"

/* Returned by value, so that `format_x(...).text` can be an argument. */
struct short_text {
    char text[64];
};

/* What does not fit is cut off. */
struct short_text format_short(const char *format, ...) PRINTF_LIKE(1);

/* Three significant digits: "280ms", "1.50s", "2m05s". */
struct short_text format_duration(int64_t ns);
/* The same with no idle zeros: "10ms", "2s". */
struct short_text format_round_duration(int64_t ns);
/* With its sign. */
struct short_text format_offset(int64_t ns);
/* "312", "1.2M". */
struct short_text format_count(double count);
/* "1.2MB": with the prefix that suits it. `base` is 1000 or 1024. */
struct short_text format_scaled(double value, double base, const char *suffix);

/* "14:02:07.300", with the digits that tell apart times `resolution` ns from each other. */
struct short_text format_time(int64_t time, int64_t resolution);
/* In the format of strftime(3). */
struct short_text format_date(int64_t time, const char *format);
/* Seconds since 1970 with nine decimals, after an @: it reads back exactly. */
struct short_text format_exact_time(int64_t time);
/* What the zone adds to UTC, in ns. */
int64_t local_offset(int64_t time);

/* Formatting a date is slow, so the last one is kept. All zeros has none. */
struct time_cache {
    bool is_valid;
    int64_t second;
    char date[32], zone[8];
    size_t date_length, zone_length;
};

/* For output by the million, and exact. The time is RFC 3339's, with nine decimals. The duration
 * has three decimals, in a unit that a filter understands. */
void buffer_add_time(struct buffer *line, struct time_cache *cache, int64_t time);
void buffer_add_duration(struct buffer *line, int64_t ns);

/* "[YYYY-MM-DD] HH:MM[:SS[.FRACTION]][ZONE]", "+2s" or "-1.5m" from `near`, or "@SECONDS". A time
 * of day is on the day of `near`, unless `data` has it only on the day before or after. */
bool parse_time(const char *text, int64_t near, struct time_range data, int64_t *time);
/* "250ms", "1.5h", or a number of seconds. */
bool parse_duration(const char *text, int64_t *ns);
