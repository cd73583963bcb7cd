#include "metrics/log/time_scan.h"

bool time_take_fraction(struct scan *scan)
{
    static const int scales[] = {0, 100000000, 10000000, 1000000, 100000, 10000, 1000, 100, 10, 1};
    const char *start = scan->at;
    take_number(scan, 1, 9, INT32_MAX, &scan->time.nanosecond);
    scan->time.nanosecond *= scales[scan->at - start];
    while (is_digit(peek(scan, 0)))
        scan->at++;
    scan->time.fraction_digits = (struct text){start, (size_t)(scan->at - start)};
    return scan->at > start;
}

/* After a fraction between two commas, which may as well be a column, such as HTTP's status. */
static bool took_milliseconds(struct scan *scan)
{
    struct text digits = scan->time.fraction_digits;
    if (digits.length != 3 || (scan->habit.lacking & PART_MILLISECONDS))
        return false;
    scan->time.parts |= PART_MILLISECONDS;
    if (digits.data[0] == '0' || level_follows(scan) || (scan->habit.usual & PART_MILLISECONDS))
        return true;
    scan->time.doubtful |= PART_MILLISECONDS;
    return false;
}

/* A number between two colons is a column of its own. */
void time_take_any_fraction(struct scan *scan)
{
    char point = peek(scan, 0);
    if ((point != '.' && point != ',' && point != ':') || !is_digit(peek(scan, 1)))
        return;
    const char *start = scan->at++;
    time_take_fraction(scan);
    size_t digits = scan->time.fraction_digits.length;
    if ((point != '.' && peek(scan, 0) == point && (point == ':' || !took_milliseconds(scan))) ||
        (point == ':' && (peek(scan, 0) == '.' || (digits > 3 && digits % 3 != 0)))) {
        scan->at = start;
        scan->time.nanosecond = 0;
        scan->time.fraction_digits.length = 0;
    } else if (point == ':' && digits < 3) {
        /* After a colon comes a count of milliseconds, which may lack its zeros. */
        scan->time.nanosecond /= digits == 1 ? 100 : 10;
        scan->time.second_digits = NULL;
    }
}
