#include "client/dashboard/draw/labels.h"

#include "client/trace/script.h"
#include "metrics/util/regex.h"

#include <ctype.h>

enum {
    ABRIDGED_MIN = 6,  /* columns; in fewer, an ellipsis would take more than it gives */
    STAMP_REACH = 128, /* bytes at the start of a line in which its time is looked for */
};

struct text record_label(const struct store *store, record_ref ref)
{
    struct text name = store_name(store, ref);
    struct text key = text_equal(name, TEXT("cpu:busy"))      ? TEXT("process")
                      : text_equal(name, TEXT("thread:life")) ? TEXT("thread")
                                                              : TEXT("");
    struct text label = key.length ? string_field(store_fields(store, ref), key) : TEXT("");

    return label.length ? label : span_real_name(store, ref);
}

/* "mpi.Recv" without "mpi.", or "syscall:close" without "syscall:". The ".sh" of a file stays. */
static struct text without_prefix(struct text name)
{
    for (size_t i = 1; i + 3 < name.length && name.data[i] != ' '; i++)
        if ((name.data[i] == ':' || name.data[i] == '.' || name.data[i] == '/') &&
            isalpha((unsigned char)name.data[i + 1]))
            return text_after(name, i + 1);
    return name;
}

struct text name_within(const struct grid *grid, struct text name, int room)
{
    while (grid_text_width(grid, name, room + 1) > room && without_prefix(name).data != name.data)
        name = without_prefix(name);
    return name;
}

void draw_name(struct area *area, unsigned style, struct text name)
{
    int room = area_room(area);

    area_abridge(area, style, name_within(area->grid, name, room),
                 room < ABRIDGED_MIN ? room : (room - 1) / 2);
}

void add_wait_text(struct buffer *out, const struct wait_details *wait)
{
    buffer_add_text(out, text_of(wait_kind_name(wait->kind)));
    /* The number of a pipe or the address of a futex tells a reader nothing. */
    if (wait->object.length && wait->kind != WAITS_FUTEX &&
        !text_starts_with(wait->object, TEXT("pipe:")))
        buffer_format(out, " %.*s", TEXT_ARGS(wait->object));
    if (wait->holder.length)
        buffer_format(out, "%s %.*s",
                      wait->kind == WAITS_LOCK      ? ", held by"
                      : wait->kind == WAITS_STARVED ? " by"
                      : wait->kind == WAITS_CHILD   ? ""
                                                    : " with",
                      TEXT_ARGS(wait->holder));
    if (wait->holder_pid)
        buffer_format(out, " %d", wait->holder_pid);
}

#define STAMP_DATE \
    "(?:[A-Z][a-z]{2} +\\d\\d?(?:,? \\d{4})?|\\d\\d?[ /-][A-Z][a-z]{2}[ /-]\\d{4}|" \
    "\\d{1,4}[-/.]\\d\\d?(?:[-/.]\\d{1,4})?|[IWEF]?\\d{4,8})"
#define STAMP_ZONE "(?:Z|[+-]\\d\\d(?::?\\d\\d)?|UTC|GMT|[CEW]ES?T|A?[BCEIJKMP][SD]T)"
#define STAMP \
    "(\\[?(?<![\\w.])(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? )?(?:" STAMP_DATE "[ T:_-]+)?" \
    "\\d\\d?[:.]\\d\\d[:.](\\d\\d)(?:[.,:]\\d+)?(?: ?[AP]M\\b)?(?: ?" STAMP_ZONE "\\b)?" \
    "(?: 20\\d\\d\\b)?\\]?:? *|^\\[?(\\d{10})(?:\\.?\\d+)?\\]?:? *)"

/* Where a line says its own time; empty if it does not. Another time has other seconds. */
static struct text stamp_in(struct text line, int64_t time)
{
    static struct regex *regex;
    int64_t seconds = time_floor(time, SECOND) / SECOND;
    struct text stamp, digits;

    if (!regex)
        regex = regex_compile(TEXT(STAMP), &(size_t){0}, &(struct error){""});
    if (regex_match(regex, text_cut(line, STAMP_REACH)) != REGEX_YES)
        return (struct text){line.data, 0};
    regex_group(regex, 1, &stamp);
    if (regex_group(regex, 2, &digits))
        seconds %= 60;
    else
        regex_group(regex, 3, &digits);
    if (!text_equal(digits, text_of(format_short("%02lld", (long long)seconds).text)))
        stamp.length = 0;
    return stamp;
}

bool draw_message(struct area *area, unsigned style, const struct store *store, record_ref ref)
{
    struct text message = string_field(store_fields(store, ref), TEXT("message"));
    struct clock_tag clock = store_clock(store, ref);

    if (message.length == 0)
        return false;
    if (store_traits(store, ref)->is_text) {
        struct text stamp =
            stamp_in(message, clock_tag_raw_time(&clock, store_record(store, ref)->time));
        area_text(area, style, (struct text){message.data, stamp.data - message.data});
        message = text_after(message, stamp.data + stamp.length - message.data);
    }
    area_elide(area, style, message);
    return true;
}

struct text colour_label(const struct canvas *canvas, record_ref ref)
{
    struct palette *palette = &canvas->view->palette;

    return palette->field ? palette_value(palette, canvas->store, ref)
                          : record_label(canvas->store, ref);
}

unsigned colour_style(const struct canvas *canvas, struct text label)
{
    struct palette *palette = &canvas->view->palette;

    return palette->field ? palette_style(palette, label) : name_style(label);
}

unsigned label_style(const struct canvas *canvas, record_ref ref)
{
    return colour_style(canvas, colour_label(canvas, ref));
}

unsigned record_style(const struct canvas *canvas, record_ref ref)
{
    return store_record(canvas->store, ref)->has_failed ? STYLE_FAILURE : label_style(canvas, ref);
}

struct short_text lane_title(const struct lane *lane)
{
    struct text name = text_cut(text_of(lane->name), 46);

    if (lane->kind != LANE_THREAD || !strcmp(lane->path, "others"))
        return format_short("%s", lane->name);
    if (lane->thread_count > 1)
        return format_short("%.*s ×%u", TEXT_ARGS(name), lane->thread_count);
    if (name.length == 0)
        name = lane->tid == lane->pid ? TEXT("pid") : TEXT("thread");
    return format_short("%.*s %d", TEXT_ARGS(name), lane->tid);
}

struct short_text chart_title(const struct chart *chart)
{
    const struct series *series = &chart->series;
    const char *colon = series->instance ? strchr(series->instance, ':') : NULL;

    if (colon && !strcmp(series->metric, GAUGES_METRIC))
        return format_short("%s", colon + 1);
    return series->instance ? format_short("%s[%s]", series->metric, series->instance)
                            : format_short("%s", series->metric);
}

struct short_text format_lost(const struct loss_total *lost)
{
    if (lost->records == 0 && lost->uncounted)
        return format_short("some");
    return format_short("%s%s", format_count(lost->records).text, lost->uncounted ? "+" : "");
}

struct short_text format_loss_count(const struct store_record *loss)
{
    int64_t count = loss->id;

    return count < 0 ? format_short("events")
                     : format_short("%lld event%s", (long long)count, count == 1 ? "" : "s");
}

bool host_is_troubled(enum host_state state)
{
    return state != HOST_CONNECTED && state != HOST_ENDED;
}
