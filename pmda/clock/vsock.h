/* VSOCK sockets, between a virtual machine and its host. VSOCK has no datagrams, so each prober
 * has a connection, and it has no stamps. Nothing here blocks. */
#pragma once

#include "pmda/clock/address.h"
#include "pmda/clock/packet.h"

enum {
    CALLERS_MAX = 256,
    CALLERS_PER_MACHINE = 4, /* so that one guest cannot keep the others out */
};

/* A connection that was accepted. */
struct caller {
    int descriptor;
    unsigned cid;
    int64_t answered; /* when it last showed that it has the key, or 0 */
};

struct callers {
    struct caller all[CALLERS_MAX];
    size_t count;
};

/* Where a new caller goes: in place of one from the same machine, or at `count`. CALLERS_MAX if
 * there is no room. */
size_t callers_find_place(const struct callers *callers, unsigned cid);

/* These return a descriptor, or -1 with errno. */
int vsock_listen(const struct address *address);
int vsock_accept(int listener, unsigned *cid);
int vsock_connect(const struct address *address);

/* These return the length of the packet; 0 if none has come, or the connection is still being made;
 * or -1, with errno, if the connection is of no more use. A longer packet is cut, and so is still
 * too long. */
ssize_t vsock_receive(int descriptor, uint8_t packet[PROBE_SIZE + 1]);
ssize_t vsock_send(int descriptor, const uint8_t *packet, size_t length);
