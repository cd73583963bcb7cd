/* A socket's address, and the socket at its other end if that is on this host. For one thread. */
#pragma once

#include "metrics/util/procfs.h"
#include "pmda/source/process/wait/scan_budget.h"

struct socket_description {
    char address[128]; /* the far end's; its own if it listens; "" if unknown */
    uint64_t peer;     /* an inode, or 0 */
    bool is_unaccepted, is_listening, is_network;
};

/* Set `budget`, and the rest to zero. */
struct socket_table {
    struct scan_budget *budget;
    ARRAY_OF(struct network_socket) rows;
};

/* False if the budget is spent. */
bool socket_describe(struct socket_table *table, int32_t pid, int descriptor, uint64_t inode,
                     struct socket_description *socket);
void socket_table_free(struct socket_table *table);
