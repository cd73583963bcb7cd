/* The Gregorian calendar, as days and seconds since 1970. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    HOUR_SECONDS = 3600,
    DAY_SECONDS = 86400
};

static inline bool calendar_is_leap(int year)
{
    return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
}

/* For years from 1, and months from 1 to 13: the 13th is the next January. */
static inline int64_t calendar_days(int year, int month, int day)
{
    const int64_t from_year_1_to_1970 = 719162;
    int64_t past = year - 1;
    /* This spreads 367 days over the months, and so gives February 30. */
    int in_year = (367 * month - 362) / 12 - (month > 2 ? 2 - calendar_is_leap(year) : 0) + day - 1;
    return past * 365 + past / 4 - past / 100 + past / 400 - from_year_1_to_1970 + in_year;
}

static inline int calendar_month_length(int year, int month)
{
    return (int)(calendar_days(year, month + 1, 1) - calendar_days(year, month, 1));
}

static inline int calendar_year(int64_t seconds)
{
    int year = 1971 + (int)(seconds / DAY_SECONDS / 365);
    while (calendar_days(year, 1, 1) * DAY_SECONDS > seconds)
        year--;
    return year;
}
