#include "metrics/log/timestamp.h"

#include "metrics/log/ascii.h"
#include "metrics/log/time_suffix.h"

#include <endian.h>
#include <math.h>

enum {
    WORD_SIZE = 8,
    FRACTION_DIGITS_MAX = 9,
    DEFIANT_LINES_MAX = 5,
    ORDER_SLACK = 60 /* seconds by which the lines of one log may be out of order */
};

void timestamp_reader_clear(struct timestamp_reader *reader)
{
    for (size_t i = 0; i < NAMED_ZONES_MAX; i++) {
        free(reader->named_zones[i].name);
        zone_free(reader->named_zones[i].zone);
    }
}

/* The log's own, unless the time names one that exists. */
static const struct zone *zone_of(struct timestamp_reader *reader,
                                  const struct written_time *written)
{
    if (!written->has_zone_name)
        return reader->format->zone;
    size_t at = 0, count = min_size(reader->named_zone_count, NAMED_ZONES_MAX);
    while (at < count && !text_equal(text_of(reader->named_zones[at].name), written->zone))
        at++;
    if (at == count) {
        at = reader->named_zone_count++ % NAMED_ZONES_MAX;
        free(reader->named_zones[at].name);
        zone_free(reader->named_zones[at].zone);
        reader->named_zones[at].name = text_dup(written->zone);
        reader->named_zones[at].zone =
            zone_from_name(reader->named_zones[at].name, reader->format->load_zone);
        reader->minute = 0;
    }
    return reader->named_zones[at].zone ?: reader->format->zone;
}

static void look_up_offsets(struct timestamp_reader *reader, const struct zone *zone, int64_t local)
{
    if (reader->minute == local / 60 + 1 && reader->cached_zone == zone)
        return;
    int32_t before = zone_offset_at(zone, local - DAY_SECONDS);
    int32_t after = zone_offset_at(zone, local + DAY_SECONDS);
    bool before_fits = before == after || zone_offset_at(zone, local - before) == before;
    bool after_fits = before == after || zone_offset_at(zone, local - after) == after;
    /* In the hour that spring skips, neither fits: the writer has not yet changed its clock. */
    reader->early_offset = before_fits || !after_fits ? before : after;
    reader->late_offset = after_fits ? after : before;
    reader->minute = local / 60 + 1;
    reader->cached_zone = zone;
}

bool timestamp_is_in_repeated_hour(const struct timestamp_reader *reader)
{
    const struct zone *zone = reader->format->zone;
    int64_t now = reader->now / SECOND;
    return zone_offset_at(zone, now - HOUR_SECONDS - ORDER_SLACK) > zone_offset_at(zone, now);
}

/* CST is one zone in Chicago and another in Shanghai. The log's own zone says which. */
static int32_t offset_of_abbreviation(struct timestamp_reader *reader,
                                      const struct written_time *written, int64_t local)
{
    const struct time_word *word = written->abbreviation;
    const struct zone *zone = reader->format->zone;
    if (word->offset_count == 1)
        return word->offsets[0];
    for (size_t i = 0; i < word->offset_count; i++) {
        int64_t time = local - word->offsets[i];
        if (zone_offset_at(zone, time) == word->offsets[i] &&
            (zone || zone_is_called(written->zone, time)))
            return word->offsets[i];
    }
    int minutes = abs(word->offsets[0]) / 60;
    LOG_NOTICE_ONCE(reader->notices, DOUBT_AMBIGUOUS_ZONE,
                    "several time zones are called %.*s, and it is read as %c%02d:%02d; name the "
                    "log's zone with -Z or timezone",
                    TEXT_ARGS(written->zone), word->offsets[0] < 0 ? '-' : '+', minutes / 60,
                    minutes % 60);
    return word->offsets[0];
}

static int32_t offset_of(struct timestamp_reader *reader, const struct written_time *written,
                         int64_t local)
{
    if (written->has_offset)
        return written->offset;
    if (written->abbreviation)
        return offset_of_abbreviation(reader, written, local);
    const struct zone *zone = zone_of(reader, written);
    if (written->zone.length > 0 && !zone && !zone_is_called(written->zone, local))
        LOG_NOTICE_ONCE(reader->notices, DOUBT_UNKNOWN_ZONE,
                        "the time zone %.*s is unknown, and its times are read as local ones; name "
                        "the log's zone with -Z or timezone",
                        TEXT_ARGS(written->zone));
    look_up_offsets(reader, zone, local);
    int64_t early = local - reader->early_offset, late = local - reader->late_offset;
    bool is_now = reader->ends_at_now && llabs(reader->now / SECOND - late) <= ORDER_SLACK;
    return is_now || reader->cursor->last_time / SECOND > early + ORDER_SLACK
               ? reader->late_offset
               : reader->early_offset;
}

/* Days since 1970, or -1. */
static int64_t days_of(int year, const struct written_time *written)
{
    return written->day <= 28 || written->day <= calendar_month_length(year, written->month)
               ? calendar_days(year, written->month, written->day)
               : -1;
}

/*
 * What is not written makes the first date that follows the line before, or for a first line the
 * latest; but none that is far ahead of now.
 */
static int64_t date_of(struct timestamp_reader *reader, const struct written_time *written,
                       int64_t seconds)
{
    int64_t now = reader->now / SECOND, previous = reader->cursor->last_time / SECOND;
    if (written->year != 0 && written->day != 0)
        return days_of(written->year, written);
    if (written->day == 0) {
        int64_t utc = seconds - offset_of(reader, written,
                                          (previous ?: now) / DAY_SECONDS * DAY_SECONDS + seconds);
        int64_t latest = (now + HOUR_SECONDS - utc) / DAY_SECONDS;
        int64_t next = (previous - DAY_SLACK - utc) / DAY_SECONDS + 1;
        return previous ? min_i64(next, latest) : latest;
    }
    int64_t latest = now / DAY_SECONDS + 2, found = -1;
    int64_t earliest = previous ? (previous - YEAR_SLACK) / DAY_SECONDS : latest;
    for (int year = calendar_year(latest * DAY_SECONDS); year >= 1970; year--) {
        int64_t days = days_of(year, written);
        if (days < 0 || days > latest)
            continue;
        if (found >= 0 && days < earliest)
            break;
        found = days;
    }
    return found;
}

static bool resolve_ordered(struct timestamp_reader *reader, const struct written_time *written,
                            int64_t *time)
{
    int64_t seconds = written->hour * HOUR_SECONDS + written->minute * 60 + written->second;
    int64_t days = date_of(reader, written, seconds), local = days * DAY_SECONDS + seconds;
    if (days < 0)
        return false;
    *time = (local - offset_of(reader, written, local)) * SECOND + written->nanosecond;
    return true;
}

/* The file's order; or the only one that gives a date, or the only one near the line before. */
static bool resolve_unordered(struct timestamp_reader *reader, const struct written_time *written,
                              int64_t *time)
{
    struct log_cursor *cursor = reader->cursor;
    struct written_time ordered = *written;
    if (cursor->date_order != ORDER_UNKNOWN && written_time_order(&ordered, cursor->date_order))
        return resolve_ordered(reader, &ordered, time);

    int64_t times[ORDER_COUNT];
    enum date_order valid = ORDER_UNKNOWN, near = ORDER_UNKNOWN;
    int valid_count = 0, near_count = 0;
    bool all_agree = true;
    for (enum date_order order = ORDER_DAY_FIRST; order < ORDER_COUNT; order++) {
        ordered = *written;
        if (!written_time_order(&ordered, order) ||
            !resolve_ordered(reader, &ordered, &times[order]))
            continue;
        all_agree &= valid_count++ == 0 || times[order] == times[valid];
        valid = order;
        if (llabs(times[order] / SECOND - cursor->last_time / SECOND) <= 2 * DAY_SECONDS) {
            near = order;
            near_count++;
        }
    }
    if (!all_agree && near_count != 1) {
        LOG_NOTICE_ONCE(reader->notices, DOUBT_DATE_ORDER,
                        "the dates are ambiguous: no line shows which number is the day, the month "
                        "or the year; set time_format, as in %%d/%%m/%%Y %%T or %%y/%%m/%%d %%T");
        return false;
    }
    if (valid_count == 0)
        return false;
    enum date_order order = all_agree ? valid : near;
    if (cursor->date_order == ORDER_UNKNOWN && (valid_count == 1 || !all_agree))
        cursor->date_order = order;
    *time = times[order];
    return true;
}

bool timestamp_resolve(struct timestamp_reader *reader, struct written_time written, int64_t *time)
{
    return (written.is_unordered ? resolve_unordered : resolve_ordered)(reader, &written, time);
}

/* `text` starts with the reader's `written`, which is `time`. */
static void remember_minute(struct timestamp_reader *reader, const struct time_formats *formats,
                            struct text text, int64_t time)
{
    const struct written_time *written = &reader->written;
    struct text fraction = written->fraction_digits;
    char next = written->length < text.length ? text.data[written->length] : '\0';
    bool is_ambiguous = written->second == 60 || (!written->has_offset && !written->abbreviation &&
                                                  reader->early_offset != reader->late_offset);
    /* After any other byte, those that follow it could have been part of the time. */
    if (is_ambiguous || !strchr(" \t]\"|", next) || written->length > sizeof reader->last.bytes ||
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
    last->formats = formats;
    last->is_whole = (next != ' ' && next != '\t') || (written->has_offset && written->year != 0);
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
static inline bool has_same_form(const struct last_minute *last, const char *text)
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

bool timestamp_starts_alike(const struct timestamp_reader *reader, struct text text)
{
    const struct last_minute *last = &reader->last;
    return last->length > 0 && text.length >= last->length && has_same_form(last, text.data);
}

/* Whether `after`, which follows a time like the last, leaves it as it is. */
static bool ends_alike(struct timestamp_reader *reader, struct text after)
{
    struct last_minute *last = &reader->last;
    if (after.length == 0 || after.data[0] != last->next)
        return after.length == 0 && last->next == '\0';
    return last->is_whole ||
           !written_time_may_go_on(&reader->written, after, &reader->format->known.words);
}

size_t timestamp_read_same_minute(struct timestamp_reader *reader,
                                  const struct time_formats *formats, struct text text,
                                  int64_t *time)
{
    const struct last_minute *last = &reader->last;
    if (last->length == 0 || text.length < last->length || last->formats != formats ||
        !has_same_form(last, text.data))
        return 0;
    const char *seconds = text.data + last->seconds_at;
    int64_t fraction =
        last->fraction_length ? read_fraction(text.data + last->tail_at, last->fraction_length) : 0;
    if (seconds[0] < '0' || seconds[0] > '5' || !is_digit(seconds[1]) || fraction < 0 ||
        !ends_alike(reader, text_after(text, last->length)))
        return 0;
    *time = last->start + ((seconds[0] - '0') * 10 + seconds[1] - '0') * SECOND + fraction;
    return last->length;
}

static __attribute__((noinline)) size_t read_in_full(struct timestamp_reader *reader,
                                                     const struct time_formats *formats,
                                                     struct text text, bool is_field, int64_t *time)
{
    const struct log_cursor *cursor = reader->cursor;
    /* No message follows the time in a field. */
    struct stamp_habit habit =
        is_field
            ? (struct stamp_habit){.usual = PART_ZONE | PART_ODD_ZONE}
            : (struct stamp_habit){cursor->stamp_form, cursor->usual_parts, cursor->lacking_parts};
    if (!written_time_read(text, formats, &reader->format->known.words, habit, &reader->written))
        return 0;
    timestamp_reader_forget(reader);
    reader->defiant_lines = reader->written.defies_habit ? reader->defiant_lines + 1 : 0;
    if (reader->defiant_lines == DEFIANT_LINES_MAX)
        LOG_NOTICE_ONCE(
            reader->notices, DOUBT_STAMP_PART,
            "what looks like a zone, a year, AM or PM is read as the start of the message, since "
            "the file's first times have none; if it belongs to the time, set time_format");
    if (!timestamp_resolve(reader, reader->written, time))
        return 0;
    if (is_field || !(habit.usual & PART_ODD_ZONE) || reader->written.zone.length > 0)
        remember_minute(reader, formats, text, *time);
    return reader->written.length;
}

size_t timestamp_read(struct timestamp_reader *reader, const struct time_formats *formats,
                      struct text text, int64_t *time)
{
    return timestamp_read_same_minute(reader, formats, text, time)
               ?: read_in_full(reader, formats, text, false, time);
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

size_t timestamp_read_count(const struct timestamp_reader *reader, struct text text, int64_t *time)
{
    struct written_time written;
    int64_t count;
    return written_time_read_count(text, &count, &written) &&
                   from_epoch(reader, count, written.nanosecond, time)
               ? written.length
               : 0;
}

bool timestamp_of_field(struct timestamp_reader *reader, const struct time_formats *formats,
                        const struct field *field, int64_t *time)
{
    const struct time_formats *own = &reader->format->time_formats;
    formats = own->count ? own : formats;
    if (field->type == FIELD_STRING)
        return timestamp_read_same_minute(reader, formats, field->string, time) > 0 ||
               read_in_full(reader, formats, field->string, true, time) > 0 ||
               (own->count == 0 && timestamp_read_count(reader, field->string, time) > 0);
    if (field->type == FIELD_INT)
        return from_epoch(reader, field->integer, 0, time);
    if (field->type != FIELD_DOUBLE || field->real < 0 || field->real >= 0x1p63)
        return false;
    /* At this size a double has six decimals; further ones would be noise. */
    double whole = floor(field->real);
    return from_epoch(reader, (int64_t)whole, (int)round((field->real - whole) * 1e6) * 1000, time);
}
