#include "metrics/event/message.h"

#include "metrics/event/json.h"

#include <stdio.h>

enum {
    TCP_FLAGS_MASK = 0x1ff
};

static struct text side_name(enum message_side side)
{
    return side == MESSAGE_SEND ? TEXT("send") : TEXT("receive");
}

void message_add_tcp_key(struct buffer *fields, enum message_side side, uint32_t sequence,
                         uint32_t acknowledged, uint16_t flags)
{
    char key[40];

    snprintf(key, sizeof key, "tcp:%u:%u:%u", sequence, acknowledged, flags & TCP_FLAGS_MASK);
    fields_add_string(fields, side_name(side), text_of(key));
}

static bool take_prefix(struct text *text, struct text prefix)
{
    if (text->length < prefix.length || memcmp(text->data, prefix.data, prefix.length) != 0)
        return false;
    *text = text_after(*text, prefix.length);
    return true;
}

/* The sequence number counts for each pair of nodes. Early forms of these tracepoints call it seq
 * and have no dst; there the other parts tell apart what one node sends to several. */
static void add_dlm_key(struct buffer *fields, enum message_side side)
{
    static const char *const parts[] = {"h_nodeid",    "dst",    "seq",    "h_seq",
                                        "h_lockspace", "m_type", "m_lkid", "m_remid",
                                        "rc_type",     "rc_id",  "rc_seq"};
    struct buffer key = {0};
    struct field part;

    buffer_add_text(&key, TEXT("dlm"));
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (!fields_find(buffer_text(fields), text_of(parts[i]), &part))
            continue;
        buffer_add_char(&key, ':');
        if (part.type == FIELD_STRING)
            buffer_add_text(&key, part.string);
        else
            json_add_value(&key, &part);
    }
    fields_add_string(fields, side_name(side), buffer_text(&key));
    buffer_free(&key);
}

void message_add_key(struct text name, struct buffer *fields)
{
    take_prefix(&name, TEXT("dlm:"));
    bool sends = take_prefix(&name, TEXT("dlm_send_"));

    if (!sends && !take_prefix(&name, TEXT("dlm_recv_")))
        return;
    if (text_equal(name, TEXT("message")) || text_equal(name, TEXT("rcom")))
        add_dlm_key(fields, sends ? MESSAGE_SEND : MESSAGE_RECEIVE);
}
