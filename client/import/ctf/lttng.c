#include "client/import/ctf/lttng.h"

#include "metrics/event/json.h"
#include "metrics/event/message.h"

static bool find_integer(struct text fields, struct text key, uint32_t *value)
{
    struct field field;

    if (!fields_find(fields, key, &field) || field.type != FIELD_INT)
        return false;
    *value = (uint32_t)field.integer;
    return true;
}

static void add_key_from(struct text header, enum message_side side, struct buffer *fields)
{
    uint32_t sequence, acknowledged, flags;

    if (find_integer(header, TEXT("seq"), &sequence) &&
        find_integer(header, TEXT("ack_seq"), &acknowledged) &&
        find_integer(header, TEXT("flags"), &flags))
        message_add_tcp_key(fields, side, sequence, acknowledged, flags);
}

static bool unpack(struct text fields, struct text key, struct buffer *members)
{
    struct field field;

    return fields_find(fields, key, &field) && field.type == FIELD_JSON &&
           json_to_fields(field.string, members);
}

/* The tracepoints of network devices, to which LTTng 2.8 added the packet's headers. */
static void add_device_key(enum message_side side, struct buffer *fields)
{
    struct buffer network = {0}, transport = {0};
    struct field device;
    bool is_loopback = fields_find(buffer_text(fields), TEXT("name"), &device) &&
                       device.type == FIELD_STRING && text_equal(device.string, TEXT("lo"));

    if (!is_loopback && unpack(buffer_text(fields), TEXT("network_header"), &network) &&
        unpack(buffer_text(&network), TEXT("transport_header"), &transport))
        add_key_from(buffer_text(&transport), side, fields);
    buffer_free(&network);
    buffer_free(&transport);
}

void lttng_add_packet_key(struct text name, struct buffer *fields)
{
    if (text_equal(name, TEXT("inet_sock_local_out")))
        add_key_from(buffer_text(fields), MESSAGE_SEND, fields);
    else if (text_equal(name, TEXT("inet_sock_local_in")))
        add_key_from(buffer_text(fields), MESSAGE_RECEIVE, fields);
    else if (text_equal(name, TEXT("net_dev_queue")))
        add_device_key(MESSAGE_SEND, fields);
    else if (text_equal(name, TEXT("net_if_receive_skb")) ||
             text_equal(name, TEXT("netif_receive_skb")))
        add_device_key(MESSAGE_RECEIVE, fields);
}
