#include "metrics/event/attribute.h"

#include "metrics/event/json.h"

#include <endian.h>

#define ROW(name, key, type) \
    { \
        name, {key, sizeof(key) - 1}, ATTRIBUTE_IS_##type \
    }

/* Programs often call a field "count", "cause" or "clock", so ours have a prefix. */
static const struct {
    const char *name;
    struct text key;
    enum attribute_type type;
} built_in[ATTRIBUTE_FIELD] = {
    [ATTRIBUTE_TYPE] = ROW("type", "type", STRING),
    [ATTRIBUTE_HOST] = ROW("host", "host", STRING),
    [ATTRIBUTE_SOURCE] = ROW("source", "source", STRING),
    [ATTRIBUTE_NAME] = ROW("name", "name", STRING),
    [ATTRIBUTE_LOST_COUNT] = ROW("weave.count", "count", NUMBER),
    [ATTRIBUTE_LOST_CAUSE] = ROW("weave.cause", "cause", STRING),
    [ATTRIBUTE_TIME] = ROW("time", "time_ns", NUMBER),
    [ATTRIBUTE_DURATION] = ROW("duration", "duration_ns", DURATION),
    [ATTRIBUTE_BOUND] = ROW("bound", "bound_ns", DURATION),
    [ATTRIBUTE_CLOCK] = ROW("weave.clock", "clock", STRING),
    [ATTRIBUTE_ID] = ROW("id", "id", STRING),
    [ATTRIBUTE_PARENT] = ROW("parent", "parent", STRING),
    [ATTRIBUTE_TRACE] = ROW("trace", "trace", STRING),
    [ATTRIBUTE_PID] = ROW("pid", "pid", NUMBER),
    [ATTRIBUTE_TID] = ROW("tid", "tid", NUMBER),
    [ATTRIBUTE_UID] = ROW("uid", "uid", NUMBER),
    [ATTRIBUTE_STATUS] = ROW("status", "status", NUMBER),
    [ATTRIBUTE_STATE] = ROW("state", "state", STRING),
};

struct attribute attribute_named(struct text name)
{
    const struct text own = TEXT("fields.");

    for (enum attribute_id id = 0; id < ATTRIBUTE_FIELD; id++)
        if (text_equal(name, text_of(built_in[id].name)))
            return (struct attribute){.id = id};
    if (!text_starts_with(name, own))
        return (struct attribute){ATTRIBUTE_FIELD, name};
    struct text path = text_after(name, own.length);
    if (path.length > 2 && strchr("\"'", path.data[0]) &&
        path.data[path.length - 1] == path.data[0])
        path = (struct text){path.data + 1, path.length - 2};
    return (struct attribute){ATTRIBUTE_FIELD, path};
}

enum attribute_type attribute_type(enum attribute_id id)
{
    return id == ATTRIBUTE_FIELD ? ATTRIBUTE_IS_ANY : built_in[id].type;
}

void buffer_add_span_id(struct buffer *buffer, uint64_t id)
{
    buffer_add_hex(buffer, &(uint64_t){htobe64(id)}, sizeof id);
}

/* The fields in which the wrappers and the kernel give addresses. Nothing is mapped at the lowest,
 * so a small number there is an id. */
static bool is_address(const struct field *field)
{
    return field->type == FIELD_INT && field->integer >= 0x10000 &&
           (text_equal(field->key, TEXT("lock")) || text_equal(field->key, TEXT("address")) ||
            text_equal(field->key, TEXT("old")) || text_equal(field->key, TEXT("uaddr")));
}

void buffer_add_value(struct buffer *buffer, const struct field *value)
{
    if (value->type == FIELD_STRING)
        buffer_add_text(buffer, value->string);
    else if (is_address(value))
        buffer_format(buffer, "%#llx", (long long)value->integer);
    else
        json_add_value(buffer, value);
}

/* A key may hold dots too, so every field whose key starts the path is tried. */
static bool find_member(struct text fields, struct text path, struct field *value,
                        struct buffer *scratch)
{
    struct field outer;

    while (fields_next(&fields, &outer)) {
        if (outer.type != FIELD_JSON || path.length <= outer.key.length ||
            path.data[outer.key.length] != '.' || !text_starts_with(path, outer.key))
            continue;
        struct text rest = text_after(path, outer.key.length + 1);
        struct buffer members = {0};
        json_to_fields(outer.string, &members);
        if (fields_find(buffer_text(&members), rest, value)) {
            buffer_free(scratch);
            *scratch = members;
            return true;
        }
        bool found = find_member(buffer_text(&members), rest, value, scratch);
        buffer_free(&members);
        if (found)
            return true;
    }
    return false;
}

static bool set_string(struct field *value, struct text string)
{
    value->type = FIELD_STRING;
    value->string = string;
    return true;
}

static bool set_word(struct field *value, const char *word)
{
    return set_string(value, text_of(word));
}

static bool set_integer(struct field *value, int64_t integer)
{
    value->type = FIELD_INT;
    value->integer = integer;
    return true;
}

static bool set_id(struct field *value, uint64_t id, struct buffer *scratch)
{
    buffer_add_span_id(scratch, id);
    return set_string(value, buffer_text(scratch));
}

bool attribute_read(struct attribute attribute, const struct event *event, struct text host,
                    struct field *value, struct buffer *scratch)
{
    const struct event_head *head = &event->head;
    bool is_loss = head->type == EVENT_LOSS, is_span = head->type == EVENT_SPAN;

    scratch->length = 0;
    value->key = attribute.id == ATTRIBUTE_FIELD ? attribute.path : built_in[attribute.id].key;
    switch (attribute.id) {
    case ATTRIBUTE_FIELD:
        return fields_find(event->fields, attribute.path, value) ||
               find_member(event->fields, attribute.path, value, scratch);
    case ATTRIBUTE_TYPE:
        return set_word(value, event_type_name(head->type));
    case ATTRIBUTE_HOST:
        return set_string(value, host);
    case ATTRIBUTE_SOURCE:
        return head->source != SOURCE_NONE && set_word(value, event_source_name(head->source));
    case ATTRIBUTE_NAME:
        return !(is_loss && event->name.length == 0) && set_string(value, event->name);
    case ATTRIBUTE_LOST_COUNT:
        return is_loss && head->count != COUNT_UNKNOWN && set_integer(value, head->count);
    case ATTRIBUTE_LOST_CAUSE:
        return is_loss && set_word(value, loss_cause_name(head->cause));
    case ATTRIBUTE_TIME:
        return set_integer(value, head->time);
    case ATTRIBUTE_DURATION:
        return (is_span || (is_loss && head->duration > 0)) && set_integer(value, head->duration);
    case ATTRIBUTE_BOUND:
        return clock_tag_is_bounded(&head->clock) && set_integer(value, head->clock.bound);
    case ATTRIBUTE_CLOCK:
        return set_word(value, clock_quality_name(head->clock.quality));
    case ATTRIBUTE_ID:
        return !is_loss && head->id && set_id(value, head->id, scratch);
    case ATTRIBUTE_PARENT:
        return head->parent && set_id(value, head->parent, scratch);
    case ATTRIBUTE_TRACE:
        if (!event_has_trace(head))
            return false;
        buffer_add_hex(scratch, head->trace, sizeof head->trace);
        return set_string(value, buffer_text(scratch));
    case ATTRIBUTE_PID:
        return head->pid && set_integer(value, head->pid);
    case ATTRIBUTE_TID:
        return head->tid && set_integer(value, head->tid);
    case ATTRIBUTE_UID:
        return head->uid != UID_UNKNOWN && set_integer(value, head->uid);
    case ATTRIBUTE_STATUS:
        return head->has_status && set_integer(value, head->status);
    case ATTRIBUTE_STATE:
        return is_span && set_word(value, span_state_name(head->state));
    }
    return false;
}
