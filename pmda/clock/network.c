#include "pmda/clock/network.h"

#include "pmda/clock/udp.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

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
    struct error problem;
};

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
}

struct network *network_new(struct clock_node *node, struct host_clock *host, int poller)
{
    struct network *network = must_calloc(1, sizeof *network);

    network->node = node;
    network->host = host;
    network->poller = poller;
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
static int watch(const struct network *network, int descriptor)
{
    struct epoll_event event = {.events = EPOLLIN};

    if (descriptor >= 0 && epoll_ctl(network->poller, EPOLL_CTL_ADD, descriptor, &event) < 0) {
        int cause = errno;

        close_socket(&descriptor);
        errno = cause;
    }
    return descriptor;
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
                listener->descriptor =
                    watch(network, udp_listen(&address, settings->listener_count == 1));
                listener->failure = errno;
            }
        }
        if (listener->descriptor < 0)
            error_set(&network->problem, "cannot listen on %s, port %s: %s", endpoint->host,
                      endpoint->port, strerror(listener->failure));
    }
}

void network_configure(struct network *network, const struct clock_settings *settings)
{
    close_all(network);
    network->settings = settings;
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
        connection->descriptor = watch(network, udp_connect(&address));
        if (connection->descriptor < 0)
            peer_note_failure(peer, now, strerror(errno));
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

void network_receive(struct network *network)
{
    for (size_t i = 0; i < LISTENERS_MAX; i++) {
        if (network->listeners[i].descriptor >= 0)
            answer_requests(network, network->listeners[i].descriptor);
    }
    for (size_t i = 0; i < NODE_PEERS_MAX; i++) {
        if (network->connections[i].descriptor >= 0)
            take_replies(network, network->connections[i].descriptor, network->node->peers[i]);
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

void network_send(struct network *network)
{
    open_listeners(network, host_clock_read(network->host));
    for (size_t i = 0; i < network->node->peer_count; i++) {
        int64_t now = host_clock_read(network->host);

        keep_connected(network, i, now);
        send_request(network, network->connections[i].descriptor, network->node->peers[i], now);
    }
}
