#include "client/import/json/loaded.h"

#include "metrics/event/json.h"

#include <endian.h>

enum {
    HOSTS_MAX = 1000 /* each is read on a thread */
};

void loaded_add_member(struct loaded_trace *trace, struct text key, struct text value)
{
    if (value.length == 0)
        return;
    buffer_add_char(&trace->members, trace->members.length ? ',' : '{');
    buffer_add_text(&trace->members, key);
    buffer_add_char(&trace->members, ':');
    buffer_add_text(&trace->members, value);
}

void loaded_add_members(struct loaded_trace *trace, struct text object)
{
    struct json_walk walk = json_walk(&trace->fault, object, JSON_OBJECT);

    while (json_walk_next(&walk))
        loaded_add_member(trace, walk.key, walk.value);
}

/* Its fields are in `packed`. */
static void keep_text(struct loaded_trace *trace, struct loaded_event *event, struct text name)
{
    event->text = trace->texts.length;
    event->name_length = name.length;
    buffer_add_text(&trace->texts, name);
    if (trace->packed.length > EVENT_FIELDS_MAX)
        fields_cut(&trace->texts, buffer_text(&trace->packed), EVENT_FIELDS_MAX);
    else
        buffer_add_text(&trace->texts, buffer_text(&trace->packed));
    event->fields_length = trace->texts.length - event->text - name.length;
}

struct loaded_event *loaded_add_event(struct loaded_trace *trace, struct text record,
                                      struct text host, const struct event_head *head,
                                      struct text name)
{
    struct json_fault *fault = &trace->fault;
    struct buffer clean = {0};
    int64_t end;

    trace->packed.length = 0;
    if (trace->members.length > 0) {
        buffer_add_char(&trace->members, '}');
        if (!json_to_fields(buffer_text(&trace->members), &trace->packed))
            json_fail(fault, record, "these attributes are not valid JSON, or too many or deep");
        trace->members.length = 0;
    }
    if (__builtin_add_overflow(head->time, head->duration, &end))
        json_fail(fault, record, "this time is too large");
    host = json_decode(fault, host, &trace->scratch);
    if (trace->hosts.count == HOSTS_MAX && !table_has(&trace->hosts, host))
        json_fail(fault, record, "at most 1000 hosts are read");
    if (fault->cause)
        return NULL;
    struct loaded_event *event = ARRAY_PUSH(trace->events);
    *event = (struct loaded_event){*head, .host = table_add(&trace->hosts, host, NULL)};
    keep_text(trace, event, event_clean_name(json_decode(fault, name, &trace->scratch), &clean));
    buffer_free(&clean);
    return event;
}

struct event loaded_event(const struct loaded_trace *trace, const struct loaded_event *event)
{
    const char *name = trace->texts.data + event->text;

    return (struct event){
        event->head, {name, event->name_length}, {name + event->name_length, event->fields_length}};
}

void loaded_merge_fields(struct loaded_trace *trace, struct loaded_event *event, struct text fields)
{
    struct event old = loaded_event(trace, event);

    if (fields.length == 0)
        return;
    trace->packed.length = trace->scratch.length = 0;
    fields_merge(&trace->packed, old.fields, fields);
    buffer_add_text(&trace->scratch, old.name);
    keep_text(trace, event, buffer_text(&trace->scratch));
}

void loaded_free(struct loaded_trace *trace)
{
    free(trace->events.items);
    table_clear(&trace->hosts);
    buffer_free(&trace->texts);
    buffer_free(&trace->members);
    buffer_free(&trace->packed);
    buffer_free(&trace->scratch);
}

static bool decode_base64(struct text text, uint8_t *bytes, size_t size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    unsigned bits = 0, count = 0;

    if (text.length != (size + 2) / 3 * 4)
        return false;
    for (const char *at = text.data; size > 0; at++) {
        const char *digit = memchr(digits, *at, sizeof digits - 1);
        if (!digit)
            return false;
        bits = bits << 6 | (unsigned)(digit - digits);
        count += 6;
        if (count >= 8) {
            count -= 8;
            *bytes++ = bits >> count;
            size--;
        }
    }
    return true;
}

void loaded_read_id(struct json_fault *fault, struct text value, void *id, size_t size)
{
    struct buffer scratch = {0};
    struct text digits = json_decode(fault, value, &scratch);

    if (digits.length > 0 && !text_decode_hex(digits, id, size) && !decode_base64(digits, id, size))
        json_fail(fault, value, "this is no id of a trace or span");
    buffer_free(&scratch);
}

uint64_t loaded_span_id(struct json_fault *fault, struct text value)
{
    uint64_t id = 0;

    loaded_read_id(fault, value, &id, sizeof id);
    return be64toh(id);
}

/* An export keeps the bound of a time, but not how the clock came by it. */
static struct clock_tag tag_with_bound(int64_t bound)
{
    return (struct clock_tag){.bound = max_i64(bound, 0),
                              .quality = bound > 0 ? CLOCK_LOCKED : CLOCK_REFERENCE};
}

static bool restore_number(struct json_fault *fault, struct text key, struct text value,
                           struct event_head *head)
{
    if (text_equal(key, TEXT("pid"))) {
        head->pid = (int32_t)json_scaled(fault, value, 1);
    } else if (text_equal(key, TEXT("tid"))) {
        head->tid = (int32_t)json_scaled(fault, value, 1);
    } else if (text_equal(key, TEXT("uid"))) {
        head->uid = (uint32_t)json_scaled(fault, value, 1);
    } else if (text_equal(key, TEXT("status"))) {
        head->status = (int32_t)json_scaled(fault, value, 1);
        head->has_status = true;
    } else if (text_equal(key, TEXT("bound_ns"))) {
        head->clock = tag_with_bound(json_scaled(fault, value, 1));
    } else if (head->type == EVENT_LOSS && text_equal(key, TEXT("count"))) {
        head->count = max_i64(json_scaled(fault, value, 1), COUNT_UNKNOWN);
    } else if (head->type == EVENT_LOSS && text_equal(key, TEXT("duration_ns"))) {
        head->duration = max_i64(json_scaled(fault, value, 1), 0);
    } else {
        return false;
    }
    return true;
}

bool loaded_restore(struct json_fault *fault, struct text key, struct text value,
                    struct event_head *head)
{
    bool is_span = head->type == EVENT_SPAN;

    if (text_equal(key, TEXT("source")))
        head->source = event_source_named(json_unquote(value));
    else if (is_span && text_equal(key, TEXT("state")))
        head->state = span_state_named(json_unquote(value));
    else if (head->type == EVENT_LOSS && text_equal(key, TEXT("cause")))
        head->cause = loss_cause_named(json_unquote(value));
    else if (is_span && text_equal(key, TEXT("id")))
        head->id = loaded_span_id(fault, value);
    else if (text_equal(key, TEXT("parent")))
        head->parent = loaded_span_id(fault, value);
    else if (text_equal(key, TEXT("trace")))
        loaded_read_id(fault, value, head->trace, sizeof head->trace);
    else if (is_span && text_equal(key, TEXT("no_id")))
        head->id = 0;
    else if (text_equal(key, TEXT("no_trace")))
        memset(head->trace, 0, sizeof head->trace);
    else
        return restore_number(fault, key, value, head);
    return true;
}
