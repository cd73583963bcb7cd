#include "metrics/event/event.h"

static const char *const type_names[] = {"point", "span", "loss"};
static const char *const state_names[] = {"done", "running", "unfinished"};

static const char *const cause_names[LOSS_CAUSE_COUNT] = {
    [LOSS_OTHER] = "other",
    [LOSS_RING_FULL] = "ring full",
    [LOSS_NO_RING] = "no ring",
    [LOSS_RING_DAMAGED] = "ring damaged",
    [LOSS_KERNEL_OVERRUN] = "kernel overrun",
    [LOSS_LOG_GONE] = "log gone",
    [LOSS_CLIENT_SLOW] = "client too slow",
    [LOSS_HISTORY_GONE] = "history gone",
    [LOSS_GAP] = "batches missing",
    [LOSS_AGENT_LIMIT] = "agent limit",
    [LOSS_ARCHIVE_DAMAGED] = "archive damaged",
    [LOSS_RECORDING_CUT] = "recording cut short",
    [LOSS_RECORDING_LIMIT] = "recording limit",
    [LOSS_NOT_TRACED] = "not traced",
};

static const char *const quality_names[CLOCK_QUALITY_COUNT] = {
    [CLOCK_UNSYNCHRONISED] = "unsynchronised",
    [CLOCK_REFERENCE] = "reference",
    [CLOCK_LOCKED] = "locked",
    [CLOCK_HOLDOVER] = "holdover",
    [CLOCK_UNCERTAIN] = "uncertain",
};

#define NAME_OF(names, number) ((size_t)(number) < COUNT_OF(names) ? (names)[number] : "unknown")

/* 0 if `name` is not among them. */
static unsigned number_of(const char *const *names, size_t count, struct text name)
{
    for (unsigned i = 0; i < count; i++)
        if (name.length > 0 && names[i][0] == name.data[0] && text_equal(text_of(names[i]), name))
            return i;
    return 0;
}

const char *event_type_name(enum event_type type)
{
    return NAME_OF(type_names, type);
}

const char *event_source_name(enum event_source source)
{
    return source_traits(source)->name;
}

const char *span_state_name(enum span_state state)
{
    return NAME_OF(state_names, state);
}

const char *loss_cause_name(enum loss_cause cause)
{
    return NAME_OF(cause_names, cause);
}

const char *clock_quality_name(enum clock_quality quality)
{
    return NAME_OF(quality_names, quality);
}

enum event_source event_source_named(struct text name)
{
    for (enum event_source source = SOURCE_NONE + 1; name.length && source < SOURCE_COUNT; source++)
        if (event_source_name(source)[0] == name.data[0] &&
            text_equal(text_of(event_source_name(source)), name))
            return source;
    return SOURCE_NONE;
}

enum span_state span_state_named(struct text name)
{
    return number_of(state_names, COUNT_OF(state_names), name);
}

enum loss_cause loss_cause_named(struct text name)
{
    return number_of(cause_names, COUNT_OF(cause_names), name);
}

enum clock_quality clock_quality_named(struct text name)
{
    return number_of(quality_names, COUNT_OF(quality_names), name);
}

bool event_has_trace(const struct event_head *head)
{
    static const uint8_t none[TRACE_ID_SIZE];

    return memcmp(head->trace, none, sizeof none) != 0;
}

int64_t clock_tag_raw_time(const struct clock_tag *tag, int64_t time)
{
    int64_t into_stretch = time & ((INT64_C(1) << CLOCK_TAG_SHIFT) - 1);

    return wrapping_sub(time, wrapping_add(tag->offset, into_stretch * tag->rate_ppb / SECOND));
}

struct text event_clean_name(struct text name, struct buffer *scratch)
{
    if (name.length <= EVENT_NAME_MAX && text_is_plain(name))
        return name;
    scratch->length = 0;
    buffer_add_printable(scratch, text_cut(name, EVENT_NAME_MAX));
    return text_cut(buffer_text(scratch), EVENT_NAME_MAX);
}
