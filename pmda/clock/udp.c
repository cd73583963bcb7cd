#include "pmda/clock/udp.h"

#include <time.h>

#include <linux/errqueue.h>
#include <linux/net_tstamp.h>

/* Room for the headers that come back with a sent packet, tunnels and all. */
enum {
    FRAME_MAX = 1024
};

union control {
    char bytes[512];
    struct cmsghdr alignment;
};

/* The options that are set here only make things better, so failure is no reason to give up. */
static void set_option(int descriptor, int level, int name, int value)
{
    setsockopt(descriptor, level, name, &value, sizeof value);
}

static int open_socket(const struct address *address)
{
    int descriptor =
        socket(address->socket.ss_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (descriptor >= 0)
        set_option(descriptor, SOL_SOCKET, SO_TIMESTAMPING,
                   SOF_TIMESTAMPING_SOFTWARE | SOF_TIMESTAMPING_RX_SOFTWARE |
                       SOF_TIMESTAMPING_TX_SOFTWARE);
    return descriptor;
}

int udp_listen(const struct address *address, bool both_families)
{
    int descriptor = open_socket(address);

    if (descriptor < 0)
        return -1;
    if (address->socket.ss_family == AF_INET6) {
        set_option(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, !both_families);
        set_option(descriptor, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1);
    } else {
        set_option(descriptor, IPPROTO_IP, IP_PKTINFO, 1);
    }
    if (bind(descriptor, (const struct sockaddr *)&address->socket, address->length) < 0)
        return socket_give_up(descriptor);
    return descriptor;
}

int udp_connect(const struct address *address)
{
    int descriptor = open_socket(address);

    if (descriptor >= 0 &&
        connect(descriptor, (const struct sockaddr *)&address->socket, address->length) < 0)
        return socket_give_up(descriptor);
    return descriptor;
}

static void read_control(struct msghdr *message, struct datagram *datagram)
{
    for (struct cmsghdr *item = CMSG_FIRSTHDR(message); item; item = CMSG_NXTHDR(message, item)) {
        if (item->cmsg_level == SOL_SOCKET && item->cmsg_type == SCM_TIMESTAMPING) {
            struct scm_timestamping stamps;

            memcpy(&stamps, CMSG_DATA(item), sizeof stamps);
            datagram->stamp = stamps.ts[0].tv_sec * SECOND + stamps.ts[0].tv_nsec;
        } else if (item->cmsg_level == IPPROTO_IP && item->cmsg_type == IP_PKTINFO) {
            memcpy(&datagram->to.v4, CMSG_DATA(item), sizeof datagram->to.v4);
            datagram->to.v4.ipi_ifindex = 0;
            datagram->to_family = AF_INET;
        } else if (item->cmsg_level == IPPROTO_IPV6 && item->cmsg_type == IPV6_PKTINFO) {
            memcpy(&datagram->to.v6, CMSG_DATA(item), sizeof datagram->to.v6);
            datagram->to.v6.ipi6_ifindex = 0;
            datagram->to_family = AF_INET6;
        }
    }
}

static ssize_t receive(int descriptor, struct iovec into, int flags, struct datagram *datagram)
{
    union control control;
    struct msghdr message = {
        .msg_name = &datagram->from.socket,
        .msg_namelen = sizeof datagram->from.socket,
        .msg_iov = &into,
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof control,
    };
    ssize_t length = recvmsg(descriptor, &message, flags);

    datagram->stamp = 0;
    datagram->to_family = 0;
    datagram->from.length = message.msg_namelen;
    if (length >= 0)
        read_control(&message, datagram);
    return length;
}

bool udp_receive(int descriptor, struct datagram *datagram)
{
    ssize_t length =
        receive(descriptor, (struct iovec){datagram->data, sizeof datagram->data}, 0, datagram);

    datagram->length = length < 0 ? 0 : (size_t)length;
    return length >= 0;
}

/* The packet itself says which one a stamp is of. Counting them would go wrong at a failed send. */
bool udp_receive_sent(int descriptor, struct datagram *datagram)
{
    uint8_t frame[FRAME_MAX];
    ssize_t length;

    do
        length = receive(descriptor, (struct iovec){frame, sizeof frame}, MSG_ERRQUEUE, datagram);
    while (length >= 0 && (length < PROBE_SIZE || datagram->stamp == 0));
    if (length < 0)
        return false;
    memcpy(datagram->data, frame + length - PROBE_SIZE, PROBE_SIZE);
    datagram->length = PROBE_SIZE;
    return true;
}

static void address_answer(struct msghdr *message, union control *control,
                           const struct datagram *request)
{
    bool is_v4 = request->to_family == AF_INET;
    size_t size = is_v4 ? sizeof request->to.v4 : sizeof request->to.v6;

    message->msg_name = (void *)&request->from.socket;
    message->msg_namelen = request->from.length;
    if (!request->to_family)
        return;
    message->msg_control = control;
    message->msg_controllen = CMSG_SPACE(size);
    control->alignment.cmsg_len = CMSG_LEN(size);
    control->alignment.cmsg_level = is_v4 ? IPPROTO_IP : IPPROTO_IPV6;
    control->alignment.cmsg_type = is_v4 ? IP_PKTINFO : IPV6_PKTINFO;
    memcpy(control->bytes + CMSG_LEN(0), &request->to, size);
}

bool udp_send(int descriptor, const uint8_t *data, size_t length, const struct datagram *request)
{
    union control control = {0};
    struct iovec from = {(void *)data, length};
    struct msghdr message = {.msg_iov = &from, .msg_iovlen = 1};

    if (request)
        address_answer(&message, &control, request);
    return sendmsg(descriptor, &message, 0) >= 0;
}
