#include "client/import/packet/packet.h"

#include <arpa/inet.h>
#include <net/ethernet.h>
#include <net/if_arp.h>
#include <netpacket/packet.h>

enum {
    ETHERTYPE_QINQ = 0x88a8,
    VLAN_SIZE = 4,
    IPV4_SIZE = 20,
    IPV6_SIZE = 40,
    EXTENSION_UNIT = 8,
    TCP_SIZE = 20,
    UDP_SIZE = 8,
    ABSENT = -1,
};

/* Where a link's header has what we need. */
static const struct link {
    int number;
    int size, ethertype_at;
    int device_at, packet_type_at; /* in Linux's cooked captures */
} links[] = {
    {LINK_ETHERNET, 14, 12, ABSENT, ABSENT},
    {LINK_COOKED, 16, 14, 2, 1},
    {LINK_COOKED_2, 20, 0, 8, 10},
    {LINK_RAW, 0, ABSENT, ABSENT, ABSENT},
    {LINK_OLD_RAW, 0, ABSENT, ABSENT, ABSENT},
    {LINK_IPV4, 0, ABSENT, ABSENT, ABSENT},
    {LINK_IPV6, 0, ABSENT, ABSENT, ABSENT},
    {LINK_BSD_LOOPBACK, 4, ABSENT, ABSENT, ABSENT},
    {LINK_OPENBSD_LOOPBACK, 4, ABSENT, ABSENT, ABSENT},
};

static const uint8_t ipv4_prefix[12] = {[10] = 0xff, 0xff};

static uint8_t byte_at(struct text bytes, size_t at)
{
    return (uint8_t)bytes.data[at];
}

static uint16_t short_at(struct text bytes, size_t at)
{
    return byte_at(bytes, at) << 8 | byte_at(bytes, at + 1);
}

static uint32_t long_at(struct text bytes, size_t at)
{
    return (uint32_t)short_at(bytes, at) << 16 | short_at(bytes, at + 2);
}

static struct ip_address ipv4_address(const void *bytes)
{
    struct ip_address address;

    memcpy(address.bytes, ipv4_prefix, sizeof ipv4_prefix);
    memcpy(address.bytes + sizeof ipv4_prefix, bytes, sizeof(struct in_addr));
    return address;
}

static bool is_ipv4(const struct ip_address *address)
{
    return memcmp(address->bytes, ipv4_prefix, sizeof ipv4_prefix) == 0;
}

bool address_parse(const char *text, struct ip_address *address)
{
    struct in_addr ipv4;

    if (inet_pton(AF_INET, text, &ipv4) != 1)
        return inet_pton(AF_INET6, text, address->bytes) == 1;
    *address = ipv4_address(&ipv4);
    return true;
}

static const struct link *find_link(int number)
{
    for (size_t i = 0; i < COUNT_OF(links); i++)
        if (links[i].number == number)
            return &links[i];
    return NULL;
}

bool packet_knows_link(int link)
{
    return find_link(link) != NULL;
}

/* `length` is that of the segment or datagram, captured or not. */
static void decode_transport(struct text bytes, int64_t length, struct packet *packet)
{
    if (packet->protocol == IPPROTO_TCP && bytes.length >= TCP_SIZE) {
        packet->sequence = long_at(bytes, 4);
        packet->acknowledged = long_at(bytes, 8);
        packet->flags = short_at(bytes, 12) & 0x1ff;
        packet->window = short_at(bytes, 14);
        length -= (byte_at(bytes, 12) >> 4) * 4;
    } else if (packet->protocol == IPPROTO_UDP && bytes.length >= UDP_SIZE) {
        length -= UDP_SIZE;
    } else {
        return;
    }
    packet->has_ports = true;
    packet->source_port = short_at(bytes, 0);
    packet->destination_port = short_at(bytes, 2);
    packet->payload_length = max_i64(length, 0);
}

/* Segmentation offload leaves a length of 0 in the header; then `on_wire` counts. */
static void decode_ipv4(struct text bytes, int64_t on_wire, struct packet *packet)
{
    size_t size = (size_t)(byte_at(bytes, 0) & 0xf) * 4;
    int64_t length = short_at(bytes, 2) ? short_at(bytes, 2) : on_wire;
    bool is_later_fragment = short_at(bytes, 6) & 0x1fff;

    packet->is_ip = true;
    packet->protocol = byte_at(bytes, 9);
    packet->source = ipv4_address(bytes.data + 12);
    packet->destination = ipv4_address(bytes.data + 16);
    if (size >= IPV4_SIZE && size <= bytes.length && !is_later_fragment)
        decode_transport(text_after(bytes, size), length - (int64_t)size, packet);
}

static bool is_extension(uint8_t protocol)
{
    return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
           protocol == IPPROTO_DSTOPTS || protocol == IPPROTO_FRAGMENT;
}

static void decode_ipv6(struct text bytes, int64_t on_wire, struct packet *packet)
{
    int64_t length = short_at(bytes, 4) ? short_at(bytes, 4) : on_wire - IPV6_SIZE;

    packet->is_ip = true;
    packet->protocol = byte_at(bytes, 6);
    memcpy(&packet->source, bytes.data + 8, sizeof packet->source);
    memcpy(&packet->destination, bytes.data + 24, sizeof packet->destination);
    bytes = text_after(bytes, IPV6_SIZE);
    while (is_extension(packet->protocol) && bytes.length >= EXTENSION_UNIT) {
        bool is_fragment = packet->protocol == IPPROTO_FRAGMENT;
        size_t size = (size_t)(is_fragment ? 1 : 1 + byte_at(bytes, 1)) * EXTENSION_UNIT;

        packet->protocol = byte_at(bytes, 0);
        if (size > bytes.length || (is_fragment && short_at(bytes, 2) >> 3 != 0))
            return;
        bytes = text_after(bytes, size);
        length -= (int64_t)size;
    }
    decode_transport(bytes, length, packet);
}

static enum packet_way cooked_way(const struct link *link, struct text bytes)
{
    uint8_t type = byte_at(bytes, link->packet_type_at);

    if (short_at(bytes, link->device_at) == ARPHRD_LOOPBACK || type == PACKET_OTHERHOST)
        return WAY_NEITHER;
    return type == PACKET_OUTGOING ? WAY_OUT : WAY_IN;
}

static bool is_loopback(const struct ip_address *address)
{
    return is_ipv4(address) ? address->bytes[sizeof ipv4_prefix] == IN_LOOPBACKNET
                            : memcmp(address, &in6addr_loopback, sizeof *address) == 0;
}

void packet_decode(int link_number, struct text bytes, uint32_t length, struct packet *packet)
{
    const struct link *link = find_link(link_number);

    *packet = (struct packet){.length = length};
    if (!link || bytes.length < (size_t)link->size)
        return;
    struct text rest = text_after(bytes, link->size);
    if (link->packet_type_at != ABSENT)
        packet->way = cooked_way(link, bytes);
    if (link->ethertype_at != ABSENT) {
        uint16_t type = short_at(bytes, link->ethertype_at);
        for (; (type == ETHERTYPE_VLAN || type == ETHERTYPE_QINQ) && rest.length >= VLAN_SIZE;
             rest = text_after(rest, VLAN_SIZE))
            type = short_at(rest, 2);
        packet->ethertype = type;
        if (type != ETHERTYPE_IP && type != ETHERTYPE_IPV6)
            return;
    }
    int64_t on_wire = (int64_t)length - (rest.data - bytes.data);
    if (rest.length >= IPV4_SIZE && byte_at(rest, 0) >> 4 == 4)
        decode_ipv4(rest, on_wire, packet);
    else if (rest.length >= IPV6_SIZE && byte_at(rest, 0) >> 4 == 6)
        decode_ipv6(rest, on_wire, packet);
    if (packet->is_ip &&
        (is_loopback(&packet->source) || address_equal(&packet->source, &packet->destination)))
        packet->way = WAY_NEITHER;
}

bool packet_is_tcp(const struct packet *packet)
{
    return packet->has_ports && packet->protocol == IPPROTO_TCP;
}

static void add_address(struct buffer *fields, struct text key, const struct ip_address *address)
{
    char text[INET6_ADDRSTRLEN];

    if (is_ipv4(address))
        inet_ntop(AF_INET, address->bytes + sizeof ipv4_prefix, text, sizeof text);
    else
        inet_ntop(AF_INET6, address->bytes, text, sizeof text);
    fields_add_string(fields, key, text_of(text));
}

static void add_tcp_fields(const struct packet *packet, struct buffer *fields)
{
    static const char names[][4] = {"FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE", "CWR"};
    char flags[sizeof names] = "";
    char *end = flags;

    for (size_t bit = 0; bit < COUNT_OF(names); bit++)
        if (packet->flags & 1U << bit)
            end = stpcpy(stpcpy(end, end == flags ? "" : "|"), names[bit]);
    fields_add_string(fields, TEXT("flags"), text_of(flags));
    fields_add_int(fields, TEXT("seq"), packet->sequence);
    fields_add_int(fields, TEXT("ack"), packet->acknowledged);
    fields_add_int(fields, TEXT("window"), packet->window);
    if (packet->way != WAY_OUT && packet->way != WAY_IN)
        return;
    message_add_tcp_key(fields, packet->way == WAY_OUT ? MESSAGE_SEND : MESSAGE_RECEIVE,
                        packet->sequence, packet->acknowledged, packet->flags);
    if (packet->is_guessed)
        fields_add_bool(fields, TEXT("guessed"), true);
}

struct text packet_describe(const struct packet *packet, struct buffer *fields)
{
    fields_add_int(fields, TEXT("length"), packet->length);
    if (!packet->is_ip) {
        if (packet->ethertype)
            fields_add_int(fields, TEXT("ethertype"), packet->ethertype);
        return TEXT("packet:other");
    }
    add_address(fields, TEXT("src"), &packet->source);
    add_address(fields, TEXT("dst"), &packet->destination);
    if (!packet->has_ports) {
        fields_add_int(fields, TEXT("protocol"), packet->protocol);
        return TEXT("packet:ip");
    }
    fields_add_int(fields, TEXT("sport"), packet->source_port);
    fields_add_int(fields, TEXT("dport"), packet->destination_port);
    fields_add_int(fields, TEXT("payload"), packet->payload_length);
    if (!packet_is_tcp(packet))
        return TEXT("packet:udp");
    add_tcp_fields(packet, fields);
    return TEXT("packet:tcp");
}
