/* Reads ahead in a file, with a cursor of its own, to settle what single lines leave open. */
#include "metrics/log/ascii.h"
#include "metrics/log/parser.h"
#include "metrics/log/parser_state.h"

enum {
    SAMPLE_ENTRIES = 100,
    SAMPLE_BYTES = 2 * LOG_ENTRY_MAX,
    /* The lines that must agree on where the time is. A large number may well be something else. */
    WRITTEN_MIN = 2,
    NUMBERS_MIN = 10,
    FRESH_SECONDS = 60, /* between a line's time and the file's last change */
    TIME_KEYS_MAX = 64,
    YEAR_SECONDS = 366 * DAY_SECONDS
};

struct lookahead {
    struct log_parser *parser;
    struct log_window window;
    struct log_cursor cursor;
    struct log_entry entry;
};

static bool next_entry(struct lookahead *ahead)
{
    struct log_window *window = &ahead->window;
    for (;;) {
        size_t size =
            log_parser_take(ahead->parser, &ahead->cursor, window->bytes,
                            window->reaches_end ? SEQUEL_NONE : SEQUEL_ANY, &ahead->entry);
        window->bytes = text_after(window->bytes, size);
        window->offset += size;
        if (size > 0 && ahead->entry.role != ROLE_NONE)
            return true;
        if (size == 0 && window->reaches_end)
            return false;
        if (size == 0) {
            window->bytes = window->read(window->context, window->offset);
            window->reaches_end = window->bytes.length < LOG_ENTRY_MAX;
        }
    }
}

/* The message of an entry that is all of its line, and is not indented. */
static bool is_own_line(const struct log_entry *entry, struct text *line)
{
    struct field message;
    if (!fields_find(entry->fields, TEXT("message"), &message) || message.type != FIELD_STRING)
        return false;
    *line = message.string;
    return line->length > 0 && line->data[0] != '\t' && line->data[0] != '{';
}

/* A time after a name such as web-1, or after a name and a bar. */
static bool has_labelled_time(struct timestamp_reader *times, struct text line)
{
    size_t at = 0;
    bool is_label = false;
    int64_t time;
    for (; at < line.length && line.data[at] != ' ' && line.data[at] != '\t'; at++)
        is_label |= !is_letter(line.data[at]) && line.data[at] != ':';
    for (; at < line.length && memchr(" \t|[", line.data[at], 4); at++)
        is_label |= line.data[at] != ' ';
    return is_label &&
           timestamp_read(times, &times->format->known.any.time_formats, text_after(line, at),
                          &time) > 0 &&
           time / SECOND <= times->now / SECOND + DAY_SECONDS;
}

/* Further into a line a date may be what the line is about, unless most lines have one there. */
static void find_column(struct lookahead ahead, struct log_cursor *cursor)
{
    struct timestamp_reader *times = &ahead.parser->content.prefixes.times;
    int counts[COLUMN_ANY + 1] = {0}, lines = 0, stamps = 0, timed = 0;
    /* A followed log's first lines cannot wait for the others, so one that is plain enough decides.
     */
    unsigned evident = 0;
    bool has_own_time = log_format_has_own_time(times->format) || times->format->ignores_times;
    for (int entries = 0; entries < SAMPLE_ENTRIES && !has_own_time && next_entry(&ahead);
         entries++) {
        struct text line;
        int64_t time;
        bool is_stamp = ahead.entry.has_time &&
                        (ahead.cursor.has_stamps || ahead.cursor.wrapping == WRAPPING_FOUND);
        stamps += is_stamp;
        timed += ahead.entry.has_time;
        has_own_time = stamps > WRITTEN_MIN && stamps * 2 > lines;
        cursor->is_surveyed = entries + 1 == SAMPLE_ENTRIES;
        if (!is_stamp && !is_own_line(&ahead.entry, &line))
            continue;
        lines++;
        for (unsigned column = 1; !is_stamp && column <= COLUMN_ANY; column++) {
            if (log_time_at(times, line, column, &time) == 0)
                continue;
            counts[column]++;
            if (llabs(time / SECOND - times->now / SECOND) <= FRESH_SECONDS ||
                (column == COLUMN_ANY && has_labelled_time(times, line)))
                evident = column;
        }
    }
    cursor->is_surveyed |= has_own_time;
    cursor->time_column = cursor->is_surveyed || timed > 0 ? 0 : evident & COLUMN_ANY;
    for (unsigned column = COLUMN_ANY; column > 0 && !has_own_time; column--) {
        int count = counts[column];
        bool is_usual = column == COLUMN_ANY ? count >= WRITTEN_MIN && count * 3 >= lines * 2
                                             : count >= NUMBERS_MIN && count * 10 >= lines * 9;
        /* Where lines have a time already, the same in another column only fills the gaps. */
        if (is_usual &&
            (column == COLUMN_ANY ? timed * 2 < lines : timed * 2 < lines || column == 1))
            cursor->time_column = column;
    }
}

/* The stamps of one form, and for each part those that have it and those that may. */
struct tally {
    uint8_t stamps, sure[PART_COUNT], doubtful[PART_COUNT];
};

static void settle_parts(const struct tally *tally, struct log_cursor *cursor)
{
    unsigned usual = 0, lacking = 0;
    for (unsigned i = 0; i < PART_COUNT; i++) {
        unsigned part = 1U << i;
        int sure = tally->sure[i], without = tally->stamps - sure - tally->doubtful[i];
        /* A column of numbers often has three digits, but milliseconds always do. */
        if (without > 0 && (without >= sure || part == PART_MILLISECONDS))
            lacking |= part;
        else if (sure > 0)
            usual |= part;
    }
    /* Zones of both kinds may take turns. */
    cursor->usual_parts = usual & 0x3f;
    cursor->lacking_parts =
        (usual & PART_ODD_ZONE ? lacking & ~(unsigned)PART_ZONE : lacking) & 0x3f;
}

/* From 1, the key that clearly more entries have than any other; or 0. */
static uint8_t commonest_key(const int *counts, size_t count)
{
    size_t best = 0;
    for (size_t i = 0; i < count; i++)
        best = counts[i] > counts[best] ? i : best;
    for (size_t i = 0; i < count; i++)
        if (i != best && counts[i] * 3 > counts[best] * 2)
            return 0;
    return counts[best] > 0 ? (uint8_t)(best + 1) : 0;
}

/* What only some lines have after their time, or in a field with a time's name, is their data. */
static void find_habits(struct lookahead ahead, struct log_cursor *cursor)
{
    struct timestamp_reader *times = &ahead.parser->content.prefixes.times;
    const struct known_formats *known = &times->format->known;
    const struct key_list *keys = &known->any.keys[KEY_TIME];
    struct tally tallies[STAMP_FORMS] = {0};
    int key_counts[TIME_KEYS_MAX] = {0}, entries = 0;
    size_t key_count = min_size(keys->count - known->fallback_keys, TIME_KEYS_MAX);
    uint8_t form = 0;
    ahead.cursor.time_column = cursor->time_column;
    ahead.cursor.usual_parts = ahead.cursor.lacking_parts = 0;
    for (; entries < SAMPLE_ENTRIES && ahead.window.offset < SAMPLE_BYTES; entries++) {
        const struct written_time *written = &times->written;
        struct field field;
        timestamp_reader_forget(times);
        times->written.form = 0;
        if (!next_entry(&ahead))
            break;
        for (size_t i = 0; i < key_count; i++)
            key_counts[i] += fields_find(ahead.entry.fields, keys->items[i].path, &field);
        if (written->form == 0)
            continue;
        struct tally *tally = &tallies[written->form];
        form = ++tally->stamps > tallies[form].stamps ? written->form : form;
        for (unsigned i = 0; i < PART_COUNT; i++)
            (written->doubtful >> i & 1 ? tally->doubtful : tally->sure)[i] +=
                written->parts >> i & 1;
    }
    cursor->knows_stamps = entries == SAMPLE_ENTRIES || ahead.window.offset >= SAMPLE_BYTES;
    cursor->time_key = commonest_key(key_counts, key_count) & 0x7f;
    cursor->stamp_form = form & 0x7f;
    settle_parts(&tallies[form], cursor);
}

/* The times of a file, if their dates are in one order. */
struct reading {
    bool is_impossible, has_times;
    bool goes_back; /* by more than lines do, although they have their years */
    struct written_time first, last;
    int64_t position, elapsed; /* in seconds */
};

/* What lacks its year comes round again after a year, and what lacks its date after a day. */
static int64_t period_of(const struct written_time *written)
{
    return written->day == 0 ? DAY_SECONDS : written->year == 0 ? YEAR_SECONDS : 0;
}

static int64_t position_of(const struct written_time *written)
{
    const int leap_year = 2000;
    int64_t days =
        written->day ? calendar_days(written->year ?: leap_year, written->month, written->day) : 0;
    return days * DAY_SECONDS + written->hour * HOUR_SECONDS + written->minute * 60 +
           written->second;
}

static void add_time(struct reading *reading, struct written_time written, enum date_order order)
{
    if (written.is_unordered && !written_time_order(&written, order)) {
        reading->is_impossible = true;
        return;
    }
    int64_t period = period_of(&written), position = position_of(&written);
    if (!reading->has_times)
        *reading =
            (struct reading){reading->is_impossible, true, .first = written, .position = position};
    if (period != period_of(&reading->first))
        return;
    int64_t step = position - reading->position,
            slack = period == DAY_SECONDS ? DAY_SLACK : YEAR_SLACK;
    reading->goes_back |= step < -slack;
    reading->elapsed += step + (step < -slack ? period : step >= period - slack ? -period : 0);
    reading->position = position;
    reading->last = written;
}

/* As the first line of a file: what is not written is the latest that it can be. */
static bool resolve_alone(struct timestamp_reader *times, struct written_time written,
                          int64_t *time)
{
    times->cursor->last_time = 0;
    written.zone.length = written.has_zone_name = 0; /* the line is gone, and hours do not matter */
    return timestamp_resolve(times, written, time);
}

static bool ends_near_now(struct timestamp_reader *times, const struct reading *reading,
                          int64_t seconds)
{
    int64_t time;
    return resolve_alone(times, reading->last, &time) &&
           llabs(time / SECOND - times->now / SECOND) <= seconds;
}

/* The only order that gives dates, or that ends when the file was written, or that keeps going on.
 */
static enum date_order choose_order(struct timestamp_reader *times, const struct reading *readings)
{
    enum {
        POSSIBLE,
        RECENT,
        ONWARD,
        TEST_COUNT
    };
    for (int test = 0; test < TEST_COUNT; test++) {
        enum date_order chosen = ORDER_UNKNOWN;
        int count = 0;
        for (enum date_order order = ORDER_DAY_FIRST; order < ORDER_COUNT; order++) {
            const struct reading *reading = &readings[order];
            if (reading->is_impossible || (test == ONWARD && reading->goes_back) ||
                (test == RECENT && !ends_near_now(times, reading, 2 * DAY_SECONDS)))
                continue;
            chosen = order;
            count++;
        }
        if (count == 1)
            return chosen;
    }
    return ORDER_UNKNOWN;
}

/* Counts back from the last line, which is the one that the file's time says something about. */
static bool find_first_time(struct timestamp_reader *times, const struct reading *reading,
                            int64_t *time)
{
    struct written_time first = reading->first;
    int64_t last;
    if (period_of(&first) == 0)
        return resolve_alone(times, first, time);
    if (!resolve_alone(times, reading->last, &last))
        return false;
    times->cursor->last_time =
        max_i64(1, last / SECOND - max_i64(reading->elapsed, -YEAR_SECONDS)) * SECOND;
    first.zone.length = first.has_zone_name = 0;
    return timestamp_resolve(times, first, time);
}

/* What the dates of the unread lines show. */
struct dates {
    struct reading readings[ORDER_COUNT];
    bool has_unordered;
    bool repeats_an_hour;
    int64_t first_time; /* as the lines before would have it, or 0 */
};

/* It stops at the first time if that leaves nothing open, or if it need not `see_all`. */
static void read_dates(struct lookahead *ahead, bool see_all, struct dates *dates)
{
    struct timestamp_reader *times = &ahead->parser->content.prefixes.times;
    const struct reading *any = &dates->readings[ORDER_DAY_FIRST];
    bool is_in_repeated_hour = ahead->window.reaches_end && timestamp_is_in_repeated_hour(times);
    bool knows_order = ahead->cursor.date_order != ORDER_UNKNOWN;
    int64_t quiet = (times->now - ahead->cursor.last_time) / SECOND;
    for (int untimed = 0; untimed < SAMPLE_ENTRIES;) {
        times->written.length = 0;
        if (!next_entry(ahead) || ahead->cursor.wrapping == WRAPPING_FOUND)
            return;
        struct written_time written = times->written;
        bool is_first = !dates->first_time && !dates->has_unordered;
        if (!ahead->entry.has_time && !(written.length > 0 && written.is_unordered)) {
            untimed += is_first;
            continue;
        }
        if (is_first && ahead->entry.has_time)
            dates->first_time = ahead->entry.time;
        if (written.length == 0 && is_first)
            return;
        if (written.length == 0)
            continue; /* it is in the minute of the last */
        int64_t elapsed = any->elapsed;
        dates->has_unordered |= written.is_unordered;
        for (enum date_order order = ORDER_DAY_FIRST; order < ORDER_COUNT; order++)
            add_time(&dates->readings[order], written, order);
        dates->repeats_an_hour |= any->elapsed < elapsed - 60;

        int64_t period =
            written.is_unordered ? (written.last < 0 ? YEAR_SECONDS : 0) : period_of(&written);
        bool is_open =
            (written.is_unordered && !knows_order) || (period > 0 && quiet > period * 3 / 4);
        if (is_first && !(is_open && see_all) && !is_in_repeated_hour) {
            memset(dates->readings, 0, sizeof dates->readings);
            return;
        }
    }
}

static void tell_of_dates(struct timestamp_reader *times, const struct reading *reading,
                          int64_t first, bool ends_now)
{
    if (period_of(&reading->first) == DAY_SECONDS &&
        (!ends_now || reading->elapsed > DAY_SECONDS / 2))
        LOG_NOTICE_ONCE(times->notices, DOUBT_DATE,
                        "the times have no date, so days are counted back from the file's last "
                        "change; if that is not when it was written, set it with touch -d");
    else if (period_of(&reading->first) == YEAR_SECONDS &&
             (!ends_now || reading->elapsed > YEAR_SECONDS / 2))
        LOG_NOTICE_ONCE(times->notices, DOUBT_DATE,
                        "the dates have no year, and the order of the lines and the file's last "
                        "change put the first in %d; if that is wrong, set the file's time with "
                        "touch -d",
                        calendar_year(max_i64(0, first / SECOND)));
}

void log_parser_survey(struct log_parser *parser, struct log_cursor *cursor,
                       const struct log_window *window)
{
    struct log_content *content = &parser->content;
    struct timestamp_reader *times = &content->prefixes.times;
    bool is_new = !cursor->is_surveyed;
    times->ends_at_now = false;
    if (!is_new && cursor->knows_stamps && !window->reaches_end && cursor->last_time != 0)
        return;
    /* Or each window of a hole would look through all of it. */
    if (window->bytes.length >= LOG_ENTRY_MAX && window->bytes.data[0] == '\0' &&
        memcmp(window->bytes.data, window->bytes.data + 1, window->bytes.length - 1) == 0)
        return;
    struct lookahead ahead = {parser, *window, *cursor, {0}};
    unsigned given = content->notices.given, defiant_lines = times->defiant_lines;
    content->notices.given = ~0U; /* doubts are told when the lines are really read */
    if (is_new || !cursor->knows_stamps) {
        struct lookahead from_start = ahead;
        from_start.cursor.time_column = 0;
        if (window->offset > 0)
            from_start = (struct lookahead){
                parser, {0, TEXT(""), false, window->read, window->context}, {0}, {0}};
        if (is_new)
            find_column(from_start, cursor);
        if (!cursor->knows_stamps)
            find_habits(from_start, cursor);
        ahead.cursor = *cursor;
    }

    struct dates dates = {0};
    content->wants_only_time = true;
    timestamp_reader_forget(times);
    if (!content->format->ignores_times)
        read_dates(&ahead, is_new || window->reaches_end, &dates);
    content->wants_only_time = false;
    times->cursor = &ahead.cursor;

    int64_t first = cursor->last_time ?: dates.first_time;
    const struct reading *reading = &dates.readings[ORDER_DAY_FIRST];
    if (dates.has_unordered && (reading->has_times || reading->is_impossible)) {
        cursor->date_order = cursor->date_order ?: choose_order(times, dates.readings);
        reading = &dates.readings[cursor->date_order];
    }
    bool is_found = reading->has_times && find_first_time(times, reading, &first);
    int64_t period = period_of(&reading->first);
    bool ends_now =
        is_found &&
        ends_near_now(times, reading, period == DAY_SECONDS ? HOUR_SECONDS : 7 * DAY_SECONDS);
    if (cursor->last_time == 0 ||
        (is_found && llabs(first - dates.first_time) / SECOND > period / 2 && period > 0))
        cursor->last_time = first;
    content->notices.given = given;
    if (is_found)
        tell_of_dates(times, reading, first, ends_now);
    times->defiant_lines = defiant_lines;
    times->ends_at_now = window->reaches_end && !dates.repeats_an_hour;
    timestamp_reader_forget(times);
}
