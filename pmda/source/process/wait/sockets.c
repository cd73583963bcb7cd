#include "pmda/source/process/wait/sockets.h"

#include <arpa/inet.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

struct endpoint {
    struct in6_addr address; /* IPv4 is mapped */
    uint32_t port;
};

struct network_socket {
    struct endpoint local, remote;
    uint64_t inode; /* 0 until it is accepted */
    bool is_listening;
};

/* /proc prints an address as 32-bit words in the host's order. */
static bool take_endpoint(char **rest, struct endpoint *endpoint)
{
    char *digits = *rest + strspn(*rest, " ");
    size_t words = strcspn(digits, ":") / 8;

    if ((words != 1 && words != 4) || digits[8 * words] != ':')
        return false;
    *endpoint = (struct endpoint){.address.s6_addr32[2] = htonl(0xffff)};
    for (size_t i = 0; i < words; i++) {
        uint32_t word = 0;
        text_decode_hex((struct text){digits + 8 * i, 8}, &word, sizeof word);
        endpoint->address.s6_addr32[4 - words + i] = ntohl(word);
    }
    endpoint->port = strtoul(digits + 8 * words + 1, rest, 16);
    return true;
}

static void load_rows(struct socket_table *table, int32_t pid, const char *file)
{
    enum {
        FIELDS_TO_INODE = 5
    };
    struct buffer text = {0};
    char *lines = (char *)proc_read(&text, "/proc/%d/net/%s", pid, file);

    for (char *line; (line = strsep(&lines, "\n"));) {
        struct network_socket row;
        char *rest = line + strcspn(line, ":");
        if (!*rest++ || !take_endpoint(&rest, &row.local) || !take_endpoint(&rest, &row.remote))
            continue;
        row.is_listening = strtol(rest, &rest, 16) == TCP_LISTEN || row.remote.port == 0;
        for (int i = 0; i < FIELDS_TO_INODE; i++) {
            rest += strspn(rest, " ");
            rest += strcspn(rest, " ");
        }
        row.inode = strtoull(rest, NULL, 10);
        *ARRAY_PUSH(table->rows) = row;
    }
    buffer_free(&text);
}

static const struct network_socket *row_of(const struct socket_table *table, uint64_t inode)
{
    for (size_t i = 0; i < table->rows.count; i++)
        if (table->rows.items[i].inode == inode)
            return &table->rows.items[i];
    return NULL;
}

static bool is_same(const struct endpoint *a, const struct endpoint *b)
{
    return a->port == b->port && IN6_ARE_ADDR_EQUAL(&a->address, &b->address);
}

/* A connection that is not yet accepted belongs to the socket that listens on its port. */
static uint64_t peer_of(const struct socket_table *table, const struct network_socket *own)
{
    uint64_t listener = 0;
    bool is_local = false;

    for (size_t i = 0; i < table->rows.count; i++) {
        const struct network_socket *row = &table->rows.items[i];
        bool is_peer = is_same(&row->local, &own->remote) && is_same(&row->remote, &own->local);
        if (is_peer && row->inode)
            return row->inode;
        is_local |= is_peer;
        if (row->is_listening && row->local.port == own->remote.port)
            listener = row->inode;
    }
    return is_local ? listener : 0;
}

static bool describe_network(struct socket_table *table, int32_t pid, uint64_t inode, bool is_tcp,
                             struct socket_description *socket)
{
    const struct network_socket *row = row_of(table, inode);
    char address[INET6_ADDRSTRLEN];

    socket->is_network = true;
    if (!row) {
        if (!scan_begin(table->budget))
            return false;
        table->rows.count = 0;
        load_rows(table, pid, is_tcp ? "tcp" : "udp");
        load_rows(table, pid, is_tcp ? "tcp6" : "udp6");
        scan_end(table->budget);
        if (!(row = row_of(table, inode)))
            return true;
    }
    const struct endpoint *shown = row->is_listening ? &row->local : &row->remote;
    bool is_v4 = IN6_IS_ADDR_V4MAPPED(&shown->address);
    inet_ntop(is_v4 ? AF_INET : AF_INET6, &shown->address.s6_addr32[is_v4 ? 3 : 0], address,
              sizeof address);
    snprintf(socket->address, sizeof socket->address, is_v4 ? "%s:%u" : "[%s]:%u", address,
             shown->port);
    socket->is_listening = row->is_listening;
    socket->peer = row->is_listening ? 0 : peer_of(table, row);
    return true;
}

static void read_attribute(const struct rtattr *attribute, struct socket_description *socket)
{
    const char *data = RTA_DATA(attribute);
    int length = (int)RTA_PAYLOAD(attribute);

    if (attribute->rta_type == UNIX_DIAG_PEER && length == sizeof(uint32_t)) {
        socket->peer = *(const uint32_t *)data;
        socket->is_unaccepted = !socket->peer;
    }
    if (attribute->rta_type == UNIX_DIAG_NAME && length > 0)
        snprintf(socket->address, sizeof socket->address, "%s%.*s", *data ? "" : "@",
                 length - !*data, data + !*data);
}

/* Only sock_diag tells a Unix socket's peer. */
static void describe_unix(uint64_t inode, struct socket_description *socket_out)
{
    struct {
        struct nlmsghdr header;
        struct unix_diag_req query;
    } request = {
        {.nlmsg_len = sizeof request,
         .nlmsg_type = SOCK_DIAG_BY_FAMILY,
         .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = AF_UNIX,
         .udiag_ino = inode,
         .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER,
         .udiag_cookie = {UINT32_MAX, UINT32_MAX}},
    };
    struct {
        struct nlmsghdr header;
        struct unix_diag_msg message;
        char attributes[512];
    } reply;
    int link = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);

    if (link < 0)
        return;
    ssize_t left =
        send(link, &request, sizeof request, 0) < 0 ? -1 : recv(link, &reply, sizeof reply, 0);
    close(link);
    left -= (ssize_t)(sizeof reply - sizeof reply.attributes);
    if (left < 0 || reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return;
    socket_out->is_listening = reply.message.udiag_state == TCP_LISTEN;
    for (const struct rtattr *attribute = (const void *)reply.attributes; RTA_OK(attribute, left);
         attribute = RTA_NEXT(attribute, left))
        read_attribute(attribute, socket_out);
}

bool socket_describe(struct socket_table *table, int32_t pid, int descriptor, uint64_t inode,
                     struct socket_description *socket)
{
    char path[64], protocol[32] = "";

    *socket = (struct socket_description){0};
    snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, descriptor);
    getxattr(path, "system.sockprotoname", protocol, sizeof protocol - 1);
    if (strncmp(protocol, "TCP", 3) == 0 || strncmp(protocol, "UDP", 3) == 0)
        return describe_network(table, pid, inode, protocol[0] == 'T', socket);
    describe_unix(inode, socket);
    if (socket->peer && !*socket->address) {
        struct socket_description server = {0};
        describe_unix(socket->peer, &server);
        memcpy(socket->address, server.address, sizeof socket->address);
    }
    return true;
}

void socket_table_free(struct socket_table *table)
{
    free(table->rows.items);
}
