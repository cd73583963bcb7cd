#include "metrics/log/zone.h"

#include "metrics/log/calendar.h"

#include <stdlib.h>
#include <time.h>

struct transition {
    int64_t at;
    int32_t offset;
};

/* When the clocks change each year: on a weekday (0 is Sunday) of a month's week (5: the last). */
struct zone_change {
    int month, week, weekday;
    int32_t time; /* local, from midnight */
};

struct zone_rule {
    int32_t standard, summer;
    struct zone_change start, end; /* month 0: no summer time */
};

struct zone {
    int32_t first_offset;
    struct transition *transitions;
    size_t count;
    bool has_rule; /* for times after the last transition */
    struct zone_rule rule;
};

static bool take(const char **at, char c)
{
    return **at == c && ++*at;
}

static bool take_number(const char **at, int digits_max, int low, int high, int *number)
{
    int digits = 0;
    for (*number = 0; digits < digits_max && **at >= '0' && **at <= '9'; digits++)
        *number = *number * 10 + *(*at)++ - '0';
    return digits > 0 && *number >= low && *number <= high;
}

/* [+-]hours[:minutes[:seconds]] */
static bool take_time(const char **at, int32_t *time)
{
    int sign = take(at, '-') ? -1 : 1, hours, minutes = 0, seconds = 0;
    take(at, '+');
    if (!take_number(at, 3, 0, 167, &hours) ||
        (take(at, ':') && !take_number(at, 2, 0, 59, &minutes)) ||
        (take(at, ':') && !take_number(at, 2, 0, 59, &seconds)))
        return false;
    *time = sign * (hours * HOUR_SECONDS + minutes * 60 + seconds);
    return true;
}

static bool take_name(const char **at)
{
    const char *start = *at;
    if (take(at, '<')) {
        *at += strcspn(*at, ">");
        return take(at, '>');
    }
    while ((**at | 0x20) >= 'a' && (**at | 0x20) <= 'z')
        ++*at;
    return *at - start >= 3;
}

static bool take_change(const char **at, struct zone_change *change)
{
    change->time = 2 * HOUR_SECONDS;
    return take(at, ',') && take(at, 'M') && take_number(at, 2, 1, 12, &change->month) &&
           take(at, '.') && take_number(at, 1, 1, 5, &change->week) && take(at, '.') &&
           take_number(at, 1, 0, 6, &change->weekday) &&
           (!take(at, '/') || take_time(at, &change->time));
}

/* Such rules count westwards. */
static bool read_rule(const char *at, struct zone_rule *rule)
{
    int32_t west;
    if (!take_name(&at) || !take_time(&at, &west))
        return false;
    *rule = (struct zone_rule){.standard = -west};
    if (*at == '\0')
        return true;
    west -= HOUR_SECONDS;
    if (!take_name(&at) || (*at != ',' && !take_time(&at, &west)))
        return false;
    rule->summer = -west;
    return take_change(&at, &rule->start) && take_change(&at, &rule->end) && *at == '\0';
}

static bool read_offset(const char *at, int32_t *offset)
{
    int sign = *at == '-' ? -1 : 1, hours, minutes = 0;
    if (!(take(&at, '+') || take(&at, '-')) || !take_number(&at, 2, 0, 23, &hours))
        return false;
    if ((take(&at, ':') || *at != '\0') && !take_number(&at, 2, 0, 59, &minutes))
        return false;
    *offset = sign * (hours * HOUR_SECONDS + minutes * 60);
    return *at == '\0';
}

struct zone *zone_from_rule(const char *rule)
{
    struct zone zone = {0};
    if (strcasecmp(rule, "UTC") != 0 && strcasecmp(rule, "GMT") != 0 &&
        strcasecmp(rule, "Z") != 0 && !read_offset(rule, &zone.first_offset)) {
        /* People take UTC+2 to be east of Greenwich, and TZ to be west: so refuse both. */
        zone.has_rule = read_rule(rule, &zone.rule) && zone.rule.start.month != 0;
        if (!zone.has_rule)
            return NULL;
    }
    return memcpy(must_calloc(1, sizeof zone), &zone, sizeof zone);
}

static uint64_t big_endian(const char *bytes, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | (unsigned char)bytes[i];
    return value;
}

enum {
    HEADER_SIZE = 44,
    TYPE_SIZE = 6
};

struct block {
    const char *data;
    size_t times, types;
};

/* Takes a header and the data that it announces. */
static bool take_block(struct text *rest, size_t time_size, struct block *block)
{
    if (rest->length < HEADER_SIZE || memcmp(rest->data, "TZif", 4) != 0)
        return false;
    const size_t item_sizes[] = {1, 1, time_size + 4, time_size + 1, TYPE_SIZE, 1};
    uint64_t counts[COUNT_OF(item_sizes)], size = HEADER_SIZE;
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        counts[i] = big_endian(rest->data + 20 + 4 * i, 4);
        size += counts[i] * item_sizes[i];
    }
    if (size > rest->length || counts[4] == 0)
        return false;
    *block = (struct block){rest->data + HEADER_SIZE, counts[3], counts[4]};
    *rest = text_after(*rest, size);
    return true;
}

struct zone *zone_from_file(struct text contents)
{
    struct block block;
    if (!take_block(&contents, 4, &block) || !take_block(&contents, 8, &block))
        return NULL;
    const char *indexes = block.data + 8 * block.times, *types = indexes + block.times;

    struct zone *zone = must_calloc(1, sizeof *zone);
    zone->first_offset = (int32_t)big_endian(types, 4);
    zone->transitions = must_calloc(block.times + 1, sizeof *zone->transitions);
    for (; zone->count < block.times; zone->count++) {
        size_t type = min_size((unsigned char)indexes[zone->count], block.types - 1);
        zone->transitions[zone->count] =
            (struct transition){(int64_t)big_endian(block.data + 8 * zone->count, 8),
                                (int32_t)big_endian(types + TYPE_SIZE * type, 4)};
    }
    if (contents.length > 2) {
        char *rule = text_dup((struct text){contents.data + 1, contents.length - 2});
        zone->has_rule = read_rule(rule, &zone->rule);
        free(rule);
    }
    return zone;
}

struct zone *zone_from_name(const char *name, zone_loader *load)
{
    struct buffer contents = {0};
    bool is_loaded = name[0] != '/' && !strstr(name, "..") && load(name, &contents);
    struct zone *zone = is_loaded ? zone_from_file(buffer_text(&contents)) : NULL;
    buffer_free(&contents);
    return zone;
}

bool zone_is_called(struct text abbreviation, int64_t seconds)
{
    struct tm local;
    return localtime_r(&(time_t){seconds}, &local) &&
           text_equal(text_of(local.tm_zone), abbreviation);
}

void zone_free(struct zone *zone)
{
    if (zone)
        free(zone->transitions);
    free(zone);
}

static int64_t change_time(const struct zone_change *change, int year, int32_t offset_before)
{
    const int thursday = 4; /* 1 January 1970 */
    int64_t first = calendar_days(year, change->month, 1);
    int64_t day = ((change->weekday - thursday - first) % 7 + 7) % 7 + 7 * (change->week - 1);
    if (day >= calendar_month_length(year, change->month))
        day -= 7;
    return (first + day) * DAY_SECONDS + change->time - offset_before;
}

static int32_t rule_offset(const struct zone_rule *rule, int64_t seconds)
{
    if (rule->start.month == 0)
        return rule->standard;
    int year = calendar_year(seconds + rule->standard);
    int64_t start = change_time(&rule->start, year, rule->standard);
    int64_t end = change_time(&rule->end, year, rule->summer);
    bool is_summer =
        start < end ? seconds >= start && seconds < end : seconds >= start || seconds < end;
    return is_summer ? rule->summer : rule->standard;
}

int32_t zone_offset_at(const struct zone *zone, int64_t seconds)
{
    if (!zone) {
        time_t time = (time_t)seconds;
        struct tm local;
        return localtime_r(&time, &local) ? (int32_t)local.tm_gmtoff : 0;
    }
    size_t passed = 0;
    for (size_t high = zone->count; passed < high;) {
        size_t middle = passed + (high - passed) / 2;
        if (zone->transitions[middle].at <= seconds)
            passed = middle + 1;
        else
            high = middle;
    }
    if (passed == zone->count && zone->has_rule)
        return rule_offset(&zone->rule, seconds);
    return passed == 0 ? zone->first_offset : zone->transitions[passed - 1].offset;
}
