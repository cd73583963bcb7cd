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

/* LTTng's releases have moved the other bits of rwbs, but not these. */
static void add_operation(struct buffer *fields)
{
    enum {
        WRITE = 1 << 0,
        DISCARD = 1 << 1,
        READ = 1 << 2,
        FLUSH = 1 << 8 | 1 << 10
    };
    uint32_t flags, sectors;

    if (!find_integer(buffer_text(fields), TEXT("rwbs"), &flags))
        return;
    bool is_empty = find_integer(buffer_text(fields), TEXT("nr_sector"), &sectors) && sectors == 0;
    fields_add_string(fields, TEXT("operation"),
                      text_of(flags & FLUSH && is_empty ? "flush"
                              : flags & DISCARD         ? "discard"
                              : flags & WRITE           ? "write"
                              : flags & READ            ? "read"
                                                        : "other"));
}

static void add_vector_name(struct buffer *fields)
{
    static const char *const names[] = {"HI",       "TIMER",   "NET_TX", "NET_RX",  "BLOCK",
                                        "IRQ_POLL", "TASKLET", "SCHED",  "HRTIMER", "RCU"};
    uint32_t vector;

    if (find_integer(buffer_text(fields), TEXT("vec"), &vector) && vector < COUNT_OF(names))
        fields_add_string(fields, TEXT("vec_name"), text_of(names[vector]));
}

void lttng_add_fields(struct text name, struct buffer *fields)
{
    if (text_starts_with(name, TEXT("block_")))
        add_operation(fields);
    else if (text_starts_with(name, TEXT("softirq_")) ||
             text_starts_with(name, TEXT("irq_softirq_")))
        add_vector_name(fields);
    else if (text_equal(name, TEXT("inet_sock_local_out")))
        add_key_from(buffer_text(fields), MESSAGE_SEND, fields);
    else if (text_equal(name, TEXT("inet_sock_local_in")))
        add_key_from(buffer_text(fields), MESSAGE_RECEIVE, fields);
    else if (text_equal(name, TEXT("net_dev_queue")))
        add_device_key(MESSAGE_SEND, fields);
    else if (text_equal(name, TEXT("net_if_receive_skb")) ||
             text_equal(name, TEXT("netif_receive_skb")))
        add_device_key(MESSAGE_RECEIVE, fields);
}
