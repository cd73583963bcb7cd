#include "metrics/log/timestamp.h"

#include "metrics/log/ascii.h"
#include "metrics/log/calendar.h"
#include "metrics/log/written_time.h"

#include <endian.h>
#include <math.h>

enum {
    WORD_SIZE = 8,
    FRACTION_DIGITS_MAX = 9
};

static void look_up_offsets(struct timestamp_reader *reader, int64_t local)
{
    int32_t before = zone_offset_at(reader->zone, local - DAY_SECONDS);
    int32_t after = zone_offset_at(reader->zone, local + DAY_SECONDS);
    bool before_fits = zone_offset_at(reader->zone, local - before) == before;
    bool after_fits = zone_offset_at(reader->zone, local - after) == after;
    /* In the hour that spring skips, neither fits: the writer has not yet changed its clock. */
    reader->early_offset = before_fits || !after_fits ? before : after;
    reader->late_offset = after_fits ? after : before;
    reader->minute = local / 60;
    reader->cached = true;
}

static int64_t local_to_utc(struct timestamp_reader *reader, int64_t local)
{
    if (!reader->cached || reader->minute != local / 60)
        look_up_offsets(reader, local);
    int64_t early = local - reader->early_offset, late = local - reader->late_offset;
    if (early == late)
        return early;
    /* Lines are nearly in order, and most are read as they are written. */
    const int64_t slack = 60, now = reader->now / SECOND;
    bool is_fresh = now >= late - slack && now < late + slack;
    return is_fresh || reader->previous / SECOND > early + slack ? late : early;
}

/* Days since 1970, or -1. What is not written makes the latest date that is not far ahead. */
static int64_t date_of(const struct timestamp_reader *reader, const struct written_time *written,
                       int64_t seconds)
{
    int64_t now = reader->now / SECOND;
    if (written->day == 0) {
        int32_t offset = written->has_offset ? written->offset : zone_offset_at(reader->zone, now);
        return (now + offset + HOUR_SECONDS - seconds) / DAY_SECONDS;
    }
    if (written->year != 0)
        return written->day <= 28 ||
                       written->day <= calendar_month_length(written->year, written->month)
                   ? calendar_days(written->year, written->month, written->day)
                   : -1;
    int64_t latest = now + 2 * DAY_SECONDS;
    for (int last = calendar_year(latest), year = last; year >= last - 8; year--) {
        int64_t days = calendar_days(year, written->month, written->day);
        if (days <= latest / DAY_SECONDS &&
            written->day <= calendar_month_length(year, written->month))
            return days;
    }
    return -1;
}

/* `text` starts with `written`, which is `time`. */
static void remember_minute(struct timestamp_reader *reader, struct text text,
                            const struct written_time *written, int64_t time)
{
    struct text fraction = written->fraction_digits;
    char next = written->length < text.length ? text.data[written->length] : '\0';
    bool is_ambiguous = written->day == 0 || written->second == 60 ||
                        (!written->has_offset && reader->early_offset != reader->late_offset);
    /* After any other byte, those that follow it could have been part of the time. */
    if (is_ambiguous || !strchr(" \t]\"", next) || written->length > sizeof reader->last.bytes ||
        !written->second_digits || written->second_digits - text.data < WORD_SIZE ||
        fraction.length > FRACTION_DIGITS_MAX ||
        (fraction.length > 0 && fraction.data != written->second_digits + 3))
        return;
    struct last_minute *last = &reader->last;
    memcpy(last->bytes, text.data, written->length);
    last->length = written->length;
    last->next = next;
    last->seconds_at = (size_t)(written->second_digits - text.data);
    last->fraction_length = fraction.length;
    last->tail_at = last->seconds_at + 2 + (fraction.length ? 1 + fraction.length : 0);
    last->start = time - written->second * SECOND - written->nanosecond;
    last->now = reader->now;
}

/* In nanoseconds, from the `length` digits before `end`; or -1. A whole word before `end` is read.
 */
static int64_t read_fraction(const char *end, size_t length)
{
    static const int scales[] = {0, 100000000, 10000000, 1000000, 100000, 10000, 1000, 100, 10, 1};
    uint64_t digits = le64toh(word_at(end - WORD_SIZE)) ^ EVERY_BYTE('0'), ninth = 0;
    if (length > WORD_SIZE)
        ninth = (uint8_t)(end[-FRACTION_DIGITS_MAX] - '0');
    else
        digits &= UINT64_MAX << 8 * (WORD_SIZE - length);
    if (ninth > 9 || (((digits + EVERY_BYTE(0x7f - 9)) | digits) & EVERY_BYTE(0x80)))
        return -1;
    /* Joins neighbours into numbers of two digits, then four, then eight. */
    digits = (digits * 10 + (digits >> 8)) & UINT64_C(0x00ff00ff00ff00ff);
    digits = (digits * 100 + (digits >> 16)) & UINT64_C(0x0000ffff0000ffff);
    digits = (uint32_t)(digits * 10000 + (digits >> 32));
    return (int64_t)(ninth * 100000000 + digits) * scales[length];
}

/* Whether `text` has the last time's bytes, but for its seconds and their fraction. */
static bool has_same_form(const struct last_minute *last, const char *text)
{
    size_t last_word = last->seconds_at - WORD_SIZE;
    uint64_t difference = word_at(text + last_word) ^ word_at(last->bytes + last_word);
    for (size_t at = 0; at < last_word; at += WORD_SIZE)
        difference |= word_at(text + at) ^ word_at(last->bytes + at);
    for (size_t at = last->tail_at; at < last->length; at++)
        difference |= (uint8_t)(text[at] ^ last->bytes[at]);
    size_t point = last->seconds_at + 2;
    return difference == 0 && (last->fraction_length == 0 || text[point] == last->bytes[point]);
}

static bool ends_alike(const struct last_minute *last, struct text after)
{
    static const bool may_start_suffix[256] = {
        ['a'] = true, ['A'] = true, ['p'] = true, ['P'] = true, ['u'] = true,
        ['U'] = true, ['g'] = true, ['G'] = true, ['+'] = true, ['-'] = true,
    };
    if (after.length == 0)
        return last->next == '\0';
    return after.data[0] == last->next &&
           !(after.length > 1 && may_start_suffix[(uint8_t)after.data[1]] &&
             written_time_may_go_on(after));
}

static bool read_same_minute(const struct timestamp_reader *reader, struct text text, int64_t *time)
{
    const struct last_minute *last = &reader->last;
    if (last->length == 0 || text.length < last->length || last->now != reader->now ||
        !has_same_form(last, text.data))
        return false;
    const char *seconds = text.data + last->seconds_at;
    int64_t fraction =
        last->fraction_length ? read_fraction(text.data + last->tail_at, last->fraction_length) : 0;
    if (seconds[0] < '0' || seconds[0] > '5' || !is_digit(seconds[1]) || fraction < 0 ||
        !ends_alike(last, text_after(text, last->length)))
        return false;
    *time = last->start + ((seconds[0] - '0') * 10 + seconds[1] - '0') * SECOND + fraction;
    return true;
}

static size_t read_written(struct timestamp_reader *reader, struct text text, int64_t *time)
{
    struct written_time written;
    if (!written_time_read(text, reader->format, &written))
        return 0;
    int64_t seconds = written.hour * HOUR_SECONDS + written.minute * 60 + written.second;
    int64_t days = date_of(reader, &written, seconds), local = days * DAY_SECONDS + seconds;
    if (days < 0)
        return 0;
    *time = (written.has_offset ? local - written.offset : local_to_utc(reader, local)) * SECOND +
            written.nanosecond;
    remember_minute(reader, text, &written, *time);
    return written.length;
}

/* Seconds to nanoseconds since 1970. A number outside 2001 to a year from now is something else. */
static bool from_epoch(const struct timestamp_reader *reader, int64_t count, int nanoseconds,
                       int64_t *time)
{
    const int64_t earliest = 1000000000, latest = reader->now / SECOND + 366 * DAY_SECONDS;
    for (int64_t unit = SECOND; unit > 0; unit /= 1000) {
        int64_t seconds = count / (SECOND / unit);
        if (seconds >= earliest && seconds <= latest) {
            *time = count * unit + nanoseconds / (SECOND / unit);
            return true;
        }
    }
    return false;
}

static size_t read_epoch(const struct timestamp_reader *reader, struct text text, int64_t *time)
{
    struct written_time written;
    int64_t count;
    return written_time_read_count(text, &count, &written) &&
                   from_epoch(reader, count, written.nanosecond, time)
               ? written.length
               : 0;
}

static __attribute__((noinline)) size_t read_in_full(struct timestamp_reader *reader,
                                                     struct text text, int64_t *time)
{
    size_t length = read_written(reader, text, time);
    return length > 0 || reader->format ? length : read_epoch(reader, text, time);
}

size_t timestamp_read(struct timestamp_reader *reader, struct text text, int64_t *time)
{
    return read_same_minute(reader, text, time) ? reader->last.length
                                                : read_in_full(reader, text, time);
}

bool timestamp_of_field(struct timestamp_reader *reader, const struct field *field, int64_t *time)
{
    if (field->type == FIELD_STRING)
        return timestamp_read(reader, field->string, time) > 0;
    if (field->type == FIELD_INT)
        return from_epoch(reader, field->integer, 0, time);
    if (field->type != FIELD_DOUBLE || field->real < 0 || field->real >= 0x1p63)
        return false;
    /* At this size a double has six decimals; further ones would be noise. */
    double whole = floor(field->real);
    return from_epoch(reader, (int64_t)whole, (int)round((field->real - whole) * 1e6) * 1000, time);
}
