/* The headers of a captured packet. Nothing of its payload is ever read. */
#pragma once

#include "metrics/event/event.h"
#include "metrics/event/message.h"

/* IPv4 is held as ::ffff:a.b.c.d. */
struct ip_address {
    uint8_t bytes[16];
};

/* As capture files number them. */
enum link_type {
    LINK_BSD_LOOPBACK = 0,
    LINK_ETHERNET = 1,
    LINK_OLD_RAW = 12, /* some writers put their system's own number in the file */
    LINK_RAW = 101,
    LINK_OPENBSD_LOOPBACK = 108,
    LINK_COOKED = 113,
    LINK_IPV4 = 228,
    LINK_IPV6 = 229,
    LINK_COOKED_2 = 276,
};

enum packet_way {
    WAY_UNKNOWN,
    WAY_OUT,
    WAY_IN,
    WAY_NEITHER /* it stays in this host, or passes between two others */
};

enum {
    TCP_FIN = 0x01,
    TCP_SYN = 0x02,
    TCP_ACK = 0x10,
};

struct packet {
    uint32_t length;     /* on the wire */
    uint16_t ethertype;  /* 0 if there is none */
    enum packet_way way; /* as far as the packet itself says */
    bool is_guessed;     /* the way, once somebody has filled it in */

    bool is_ip;
    struct ip_address source, destination;
    uint8_t protocol;

    bool has_ports; /* TCP or UDP, with a whole header */
    uint16_t source_port, destination_port;
    uint32_t payload_length;
    uint32_t sequence, acknowledged; /* these four are TCP's */
    uint16_t flags, window;
};

bool address_parse(const char *text, struct ip_address *address);

static inline bool address_equal(const struct ip_address *a, const struct ip_address *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

bool packet_knows_link(int link);
/* `bytes` is what was captured of a packet that had `length`. */
void packet_decode(int link, struct text bytes, uint32_t length, struct packet *packet);
bool packet_is_tcp(const struct packet *packet);

/* Adds the packet's fields, and returns the name of its event. */
struct text packet_describe(const struct packet *packet, struct buffer *fields);
