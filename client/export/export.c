#include "client/export/export.h"

#include <endian.h>

void export_add_id(struct buffer *text, uint64_t id)
{
    buffer_add_hex(text, &(uint64_t){htobe64(id)}, sizeof id);
}

static void add_id(struct buffer *fields, struct text key, uint64_t id)
{
    if (id != 0)
        fields_add_bytes(fields, key, &(uint64_t){htobe64(id)}, sizeof id);
}

void export_describe(const struct event_head *head, struct buffer *fields)
{
    if (head->source != SOURCE_NONE)
        fields_add_string(fields, TEXT("source"), text_of(event_source_name(head->source)));
    if (head->type == EVENT_LOSS) {
        fields_add_string(fields, TEXT("cause"), text_of(loss_cause_name(head->cause)));
        if (head->count != COUNT_UNKNOWN)
            fields_add_int(fields, TEXT("count"), head->count);
    } else if (head->type == EVENT_SPAN) {
        fields_add_string(fields, TEXT("state"), text_of(span_state_name(head->state)));
        add_id(fields, TEXT("id"), head->id);
    }
    add_id(fields, TEXT("parent"), head->parent);
    if (event_has_trace(head))
        fields_add_bytes(fields, TEXT("trace"), head->trace, sizeof head->trace);
    if (head->pid != 0)
        fields_add_int(fields, TEXT("pid"), head->pid);
    if (head->tid != 0)
        fields_add_int(fields, TEXT("tid"), head->tid);
    if (head->uid != UID_UNKNOWN)
        fields_add_int(fields, TEXT("uid"), head->uid);
    if (head->has_status)
        fields_add_int(fields, TEXT("status"), head->status);
    if (clock_tag_is_bounded(&head->clock))
        fields_add_int(fields, TEXT("bound_ns"), head->clock.bound);
}
