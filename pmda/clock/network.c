#include "pmda/clock/network.h"

#include "pmda/clock/ptp_kvm.h"
#include "pmda/clock/udp.h"
#include "pmda/clock/vsock.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <linux/vm_sockets.h>

#define LISTEN_RETRY SECOND
/* A peer that stays silent may have moved, or this host's own address may have changed. */
#define RECONNECT_AFTER (3 * SECOND)

enum {
    PACKETS_AT_ONCE = 256
};

struct listener {
    int descriptor; /* or -1 */
    int failure;    /* errno */
    int64_t tried;
};

struct peer_socket {
    int descriptor; /* or -1 */
    struct lookup *lookup;
    unsigned attempts;
    int64_t tried;
};

struct network {
    struct clock_node *node;
    struct host_clock *host;
    const struct clock_settings *settings;
    int poller;
    struct listener listeners[LISTENERS_MAX];
    struct peer_socket connections[NODE_PEERS_MAX]; /* as node->peers */
    struct callers callers;
    struct ptp_kvm kvm;
    struct error problem;
};

static const char *describe_failure(bool is_vsock, int code)
{
    if (is_vsock && (code == EAFNOSUPPORT || code == ESOCKTNOSUPPORT))
        return "the kernel has no VSOCK; load the module vhost_vsock on a host, or "
               "vmw_vsock_virtio_transport in a guest";
    return strerror(code);
}

static void close_socket(int *descriptor)
{
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
}

static void close_all(struct network *network)
{
    for (size_t i = 0; i < LISTENERS_MAX; i++) {
        close_socket(&network->listeners[i].descriptor);
        network->listeners[i] = (struct listener){.descriptor = -1};
    }
    for (size_t i = 0; i < NODE_PEERS_MAX; i++) {
        close_socket(&network->connections[i].descriptor);
        lookup_free(network->connections[i].lookup);
        network->connections[i] = (struct peer_socket){.descriptor = -1};
    }
    while (network->callers.count > 0)
        close(network->callers.all[--network->callers.count].descriptor);
    close_socket(&network->kvm.descriptor);
    network->kvm.retry = 0;
}

struct network *network_new(struct clock_node *node, struct host_clock *host, int poller)
{
    struct network *network = must_calloc(1, sizeof *network);

    network->node = node;
    network->host = host;
    network->poller = poller;
    network->kvm.descriptor = -1;
    for (size_t i = 0; i < LISTENERS_MAX; i++)
        network->listeners[i].descriptor = -1;
    for (size_t i = 0; i < NODE_PEERS_MAX; i++)
        network->connections[i].descriptor = -1;
    return network;
}

void network_free(struct network *network)
{
    close_all(network);
    free(network);
}

/* Passes `descriptor` through, or gives -1 with errno. */
static int watch(const struct network *network, int descriptor, uint32_t events)
{
    struct epoll_event event = {.events = events};

    if (descriptor >= 0 && epoll_ctl(network->poller, EPOLL_CTL_ADD, descriptor, &event) < 0)
        return socket_give_up(descriptor);
    return descriptor;
}

static int open_listener(const struct network *network, const struct address *address)
{
    size_t udp_count = 0;

    /* By edges, or a caller for whom there is no descriptor would keep the thread awake. */
    if (address->socket.ss_family == AF_VSOCK)
        return watch(network, vsock_listen(address), EPOLLIN | EPOLLET);
    for (size_t i = 0; i < network->settings->listener_count; i++)
        udp_count += !network->settings->listeners[i].is_vsock;
    return watch(network, udp_listen(address, udp_count == 1), EPOLLIN);
}

static void open_listeners(struct network *network, int64_t now)
{
    const struct clock_settings *settings = network->settings;

    network->problem.message[0] = '\0';
    for (size_t i = 0; i < settings->listener_count; i++) {
        const struct endpoint *endpoint = &settings->listeners[i];
        struct listener *listener = &network->listeners[i];
        struct address address;

        if (listener->descriptor < 0 &&
            (!listener->tried || now - listener->tried >= LISTEN_RETRY)) {
            listener->tried = now;
            listener->failure = ENODEV;
            if (endpoint_address(endpoint, &address)) {
                listener->descriptor = open_listener(network, &address);
                listener->failure = errno;
            }
        }
        if (listener->descriptor < 0)
            error_set(&network->problem, "cannot listen on %s, port %s: %s", endpoint->host,
                      endpoint->port, describe_failure(endpoint->is_vsock, listener->failure));
    }
}

void network_configure(struct network *network, const struct clock_settings *settings)
{
    close_all(network);
    network->settings = settings;
    for (size_t i = 0; i < network->node->peer_count; i++)
        network->node->peers[i]->is_vsock = settings->peers[i].is_vsock;
    open_listeners(network, host_clock_read(network->host));
}

const char *network_problem(const struct network *network)
{
    return network->problem.message[0] ? network->problem.message : NULL;
}

static void keep_connected(struct network *network, size_t index, int64_t now)
{
    struct peer_socket *connection = &network->connections[index];
    struct clock_peer *peer = network->node->peers[index];
    bool is_in_doubt = connection->descriptor < 0 || !peer_is_heard(peer, now);
    struct address address;
    struct error error;

    if (!connection->lookup && is_in_doubt &&
        (!connection->tried || now - connection->tried >= RECONNECT_AFTER))
        connection->lookup = lookup_start(&network->settings->peers[index], connection->attempts++);
    if (!connection->lookup)
        return;
    enum lookup_status status = lookup_result(connection->lookup, &address, &error);

    if (status == LOOKUP_WAITING)
        return;
    lookup_free(connection->lookup);
    connection->lookup = NULL;
    connection->tried = now;
    if (status == LOOKUP_FAILED) {
        peer_note_failure(peer, now, error.message);
    } else if (is_in_doubt) {
        close_socket(&connection->descriptor);
        connection->descriptor = watch(
            network, peer->is_vsock ? vsock_connect(&address) : udp_connect(&address), EPOLLIN);
        if (connection->descriptor < 0)
            peer_note_failure(peer, now, describe_failure(peer->is_vsock, errno));
    }
}

/* A packet may not be taken to have left later, or come earlier, than it did. */
static void take_sent_stamps(struct network *network, int descriptor, struct clock_peer *peer)
{
    struct datagram sent;
    int64_t earliest, latest;

    while (udp_receive_sent(descriptor, &sent)) {
        host_clock_read(network->host);
        if (host_clock_convert(network->host, sent.stamp, &earliest, &latest))
            node_note_sent(network->node, peer, sent.data, earliest);
    }
}

static int64_t time_of_arrival(struct network *network, const struct datagram *datagram,
                               int64_t *now)
{
    int64_t earliest, latest;

    *now = host_clock_read(network->host);
    if (datagram->stamp && host_clock_convert(network->host, datagram->stamp, &earliest, &latest))
        return min_i64(latest, *now);
    return *now;
}

static void answer_requests(struct network *network, int descriptor)
{
    struct datagram request;
    uint8_t answer[PROBE_SIZE];

    for (int i = 0; i < PACKETS_AT_ONCE; i++) {
        take_sent_stamps(network, descriptor, NULL);
        if (!udp_receive(descriptor, &request))
            return;
        int64_t now, received = time_of_arrival(network, &request, &now);
        size_t length =
            node_answer(network->node, request.data, request.length, received, now, answer);

        /* An answer that cannot be sent is like one that is lost on the way. */
        if (length > 0)
            udp_send(descriptor, answer, length, &request);
    }
}

static void take_replies(struct network *network, int descriptor, struct clock_peer *peer)
{
    struct datagram reply;
    int64_t now;

    take_sent_stamps(network, descriptor, peer);
    for (int i = 0; i < PACKETS_AT_ONCE; i++) {
        if (!udp_receive(descriptor, &reply)) {
            const char *cause = errno == EAGAIN ? NULL : strerror(errno);

            if (cause)
                peer_note_failure(peer, host_clock_read(network->host), cause);
            return;
        }
        node_take_reply(network->node, peer, reply.data, reply.length,
                        time_of_arrival(network, &reply, &now));
    }
}

static void accept_callers(struct network *network, int listener)
{
    struct callers *callers = &network->callers;

    for (int i = 0; i < PACKETS_AT_ONCE; i++) {
        unsigned cid;
        int descriptor = watch(network, vsock_accept(listener, &cid), EPOLLIN);

        if (descriptor < 0)
            return;
        size_t place = callers_find_place(callers, cid);

        if (place == CALLERS_MAX) {
            close(descriptor);
            continue;
        }
        if (place < callers->count)
            close(callers->all[place].descriptor);
        else
            callers->count++;
        callers->all[place] = (struct caller){.descriptor = descriptor, .cid = cid};
    }
}

/* One request, so that every caller gets its turn. False if the connection is of no more use. */
static bool answer_caller(struct network *network, struct caller *caller)
{
    uint8_t request[PROBE_SIZE + 1], answer[PROBE_SIZE];
    ssize_t received = vsock_receive(caller->descriptor, request);

    if (received <= 0)
        return received == 0;
    int64_t now = host_clock_read(network->host);
    /* The lower CIDs are this machine itself, and its own host. */
    size_t length = caller->cid > VMADDR_CID_HOST
                        ? node_answer_guest(network->node, network->host, request, (size_t)received,
                                            now, answer)
                        : node_answer(network->node, request, (size_t)received, now, now, answer);

    if (length == PROBE_SIZE)
        caller->answered = now;
    return length == 0 || vsock_send(caller->descriptor, answer, length) >= 0;
}

static void answer_callers(struct network *network)
{
    struct callers *callers = &network->callers;
    struct pollfd ready[CALLERS_MAX];

    for (size_t i = 0; i < callers->count; i++)
        ready[i] = (struct pollfd){.fd = callers->all[i].descriptor, .events = POLLIN};
    if (callers->count == 0 || poll(ready, callers->count, 0) <= 0)
        return;
    for (size_t i = callers->count; i-- > 0;) {
        if (ready[i].revents && !answer_caller(network, &callers->all[i])) {
            close(callers->all[i].descriptor);
            callers->all[i] = callers->all[--callers->count];
        }
    }
}

static void hang_up(struct network *network, size_t index)
{
    const char *cause = strerror(errno);

    peer_note_failure(network->node->peers[index], host_clock_read(network->host), cause);
    close_socket(&network->connections[index].descriptor);
}

static void take_vsock_replies(struct network *network, size_t index)
{
    uint8_t reply[PROBE_SIZE + 1];

    for (int i = 0; i < PACKETS_AT_ONCE; i++) {
        ssize_t length = vsock_receive(network->connections[index].descriptor, reply);

        if (length < 0)
            hang_up(network, index);
        if (length <= 0)
            return;
        node_take_reply(network->node, network->node->peers[index], reply, (size_t)length,
                        host_clock_read(network->host));
    }
}

void network_receive(struct network *network)
{
    answer_callers(network);
    for (size_t i = 0; i < LISTENERS_MAX; i++) {
        int descriptor = network->listeners[i].descriptor;

        if (descriptor >= 0 && network->settings->listeners[i].is_vsock)
            accept_callers(network, descriptor);
        else if (descriptor >= 0)
            answer_requests(network, descriptor);
    }
    for (size_t i = 0; i < NODE_PEERS_MAX; i++) {
        int descriptor = network->connections[i].descriptor;

        if (descriptor >= 0 && network->node->peers[i]->is_vsock)
            take_vsock_replies(network, i);
        else if (descriptor >= 0)
            take_replies(network, descriptor, network->node->peers[i]);
    }
}

static void send_request(struct network *network, int descriptor, struct clock_peer *peer,
                         int64_t now)
{
    uint8_t request[PROBE_SIZE];
    size_t length = node_request(network->node, peer, now, request);

    if (length == 0 || descriptor < 0)
        return;
    if (udp_send(descriptor, request, length, NULL))
        take_sent_stamps(network, descriptor, peer);
    else
        peer_note_failure(peer, now, strerror(errno));
}

static void read_host_clock(struct network *network, struct clock_peer *peer)
{
    struct kvm_reading reading;

    if (!ptp_kvm_read(&network->kvm, &reading)) {
        peer->kvm_problem = network->kvm.problem;
        return;
    }
    reading.before = clock_line_at(&network->host->to_local, reading.before);
    reading.after = clock_line_at(&network->host->to_local, reading.after);
    peer_note_reading(peer, reading);
}

static void send_vsock_request(struct network *network, size_t index, int64_t now)
{
    struct clock_peer *peer = network->node->peers[index];
    int descriptor = network->connections[index].descriptor;
    uint8_t request[PROBE_SIZE];

    if (now < peer_due(peer))
        return;
    if (network->settings->peers[index].cid == VMADDR_CID_HOST)
        read_host_clock(network, peer);
    size_t length = node_request(network->node, peer, host_clock_read(network->host), request);

    if (length > 0 && descriptor >= 0 && vsock_send(descriptor, request, length) < 0)
        hang_up(network, index);
}

void network_send(struct network *network)
{
    open_listeners(network, host_clock_read(network->host));
    for (size_t i = 0; i < network->node->peer_count; i++) {
        int64_t now = host_clock_read(network->host);

        keep_connected(network, i, now);
        if (network->node->peers[i]->is_vsock)
            send_vsock_request(network, i, now);
        else
            send_request(network, network->connections[i].descriptor, network->node->peers[i], now);
    }
}
