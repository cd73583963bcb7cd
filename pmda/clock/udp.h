/* UDP sockets whose packets the kernel stamps as they come and go. Nothing here blocks. */
#pragma once

#include "pmda/clock/address.h"
#include "pmda/clock/packet.h"

#include <netinet/in.h>

struct datagram {
    uint8_t data[PROBE_SIZE + 1]; /* a longer one is cut, and so is still too long */
    size_t length;
    int64_t stamp; /* on the real wall clock; 0 if the kernel gave none */
    struct address from;
    int to_family; /* the address that it came to, which an answer must come from; or 0 */
    union {
        struct in_pktinfo v4;
        struct in6_pktinfo v6;
    } to;
};

/* These return a descriptor, or -1 with errno. With `both_families`, [::] takes IPv4 too. */
int udp_listen(const struct address *address, bool both_families);
int udp_connect(const struct address *address);

/* False, with errno, if there is none; EAGAIN is no fault. */
bool udp_receive(int descriptor, struct datagram *datagram);

/* Takes a probe that was sent earlier, with the time when it left. False if there is none. */
bool udp_receive_sent(int descriptor, struct datagram *datagram);

/* `request` is NULL on a connected socket. False with errno. */
bool udp_send(int descriptor, const uint8_t *data, size_t length, const struct datagram *request);
