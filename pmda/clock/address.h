/* The HOST:PORT of a `listen` or `peer` setting, and looking one up without waiting for it. */
#pragma once

#include "metrics/util/text.h"

#include <sys/socket.h>

struct endpoint {
    char host[256];
    char port[11];
    bool is_vsock; /* then `host` is vsock:CID */
    unsigned cid;
};

struct address {
    struct sockaddr_storage socket;
    socklen_t length;
};

/* HOST, HOST:PORT, an IPv6 address, [IPV6]:PORT, or vsock:CID:PORT. */
bool endpoint_parse(const char *text, struct endpoint *endpoint, struct error *error);

/* False unless the host is given as a number. */
bool endpoint_address(const struct endpoint *endpoint, struct address *address);

/* Closes a socket that could not be set up, and returns -1 with errno as it was. */
int socket_give_up(int descriptor);

/* A name being looked up on a thread of its own. The calls below are for one thread. */
struct lookup;

enum lookup_status {
    LOOKUP_WAITING,
    LOOKUP_DONE,
    LOOKUP_FAILED
};

/* Of several addresses, successive `attempt`s give each in turn. */
struct lookup *lookup_start(const struct endpoint *endpoint, unsigned attempt);
enum lookup_status lookup_result(struct lookup *lookup, struct address *address,
                                 struct error *error);
/* At any time. NULL is ignored. */
void lookup_free(struct lookup *lookup);
