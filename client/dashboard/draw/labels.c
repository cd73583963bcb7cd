#include "client/dashboard/draw/labels.h"

#include "client/trace/script.h"

unsigned name_style(struct text name)
{
    return STYLE_NAME + (text_hash(name) * UINT64_C(0x9e3779b97f4a7c15) >> 40) % NAME_COLOURS;
}

struct text record_label(const struct store *store, record_ref ref)
{
    struct text name = store_name(store, ref);
    struct text key = text_equal(name, TEXT("cpu:busy"))      ? TEXT("process")
                      : text_equal(name, TEXT("thread:life")) ? TEXT("thread")
                                                              : TEXT("");
    struct text label = key.length ? string_field(store_fields(store, ref), key) : TEXT("");

    return label.length ? label : span_real_name(store, ref);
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

unsigned label_style(const struct store *store, record_ref ref)
{
    return name_style(record_label(store, ref));
}

unsigned record_style(const struct store *store, record_ref ref)
{
    return store_record(store, ref)->has_failed ? STYLE_FAILURE : label_style(store, ref);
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
