/* The node's sockets: they carry its packets, and stamp them on the local clock. One thread. */
#pragma once

#include "pmda/clock/settings.h"

struct network;

/* It borrows both. Its sockets are added to the epoll descriptor `poller`. */
struct network *network_new(struct clock_node *node, struct host_clock *host, int poller);
void network_free(struct network *network);

/* After node_configure() with the same settings, which must stay valid. */
void network_configure(struct network *network, const struct clock_settings *settings);

/* Takes what has come, and answers it. In a flood it leaves some, and the poller readable. */
void network_receive(struct network *network);

/* Opens the sockets that are missing, and sends the requests that are due. */
void network_send(struct network *network);

/* Why an address cannot listen, or NULL. */
const char *network_problem(const struct network *network);
