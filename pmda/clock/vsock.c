#include "pmda/clock/vsock.h"

#include <errno.h>

#include <linux/vm_sockets.h>

size_t callers_find_place(const struct callers *callers, unsigned cid)
{
    size_t quietest = 0, alike = 0;

    for (size_t i = 0; i < callers->count; i++) {
        if (callers->all[i].cid != cid)
            continue;
        if (alike++ == 0 || callers->all[i].answered < callers->all[quietest].answered)
            quietest = i;
    }
    return alike >= CALLERS_PER_MACHINE ? quietest : callers->count;
}

static int open_socket(void)
{
    return socket(AF_VSOCK, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

int vsock_listen(const struct address *address)
{
    int descriptor = open_socket();

    if (descriptor >= 0 &&
        (bind(descriptor, (const struct sockaddr *)&address->socket, address->length) < 0 ||
         listen(descriptor, CALLERS_MAX) < 0))
        return socket_give_up(descriptor);
    return descriptor;
}

int vsock_accept(int listener, unsigned *cid)
{
    struct sockaddr_vm from = {0};
    socklen_t length = sizeof from;
    int descriptor =
        accept4(listener, (struct sockaddr *)&from, &length, SOCK_NONBLOCK | SOCK_CLOEXEC);

    *cid = from.svm_cid;
    return descriptor;
}

int vsock_connect(const struct address *address)
{
    int descriptor = open_socket();

    if (descriptor >= 0 &&
        connect(descriptor, (const struct sockaddr *)&address->socket, address->length) < 0 &&
        errno != EINPROGRESS)
        return socket_give_up(descriptor);
    return descriptor;
}

/* A connection that failed and one that is being made both give ENOTCONN. */
static ssize_t check_connecting(int descriptor)
{
    int cause = 0;
    socklen_t length = sizeof cause;

    if (errno != ENOTCONN || getsockopt(descriptor, SOL_SOCKET, SO_ERROR, &cause, &length) < 0)
        return -1;
    errno = cause;
    return cause ? -1 : 0;
}

ssize_t vsock_receive(int descriptor, uint8_t packet[PROBE_SIZE + 1])
{
    ssize_t length = recv(descriptor, packet, PROBE_SIZE + 1, 0);

    if (length > 0)
        return length;
    if (length == 0)
        errno = ECONNRESET;
    return errno == EAGAIN ? 0 : check_connecting(descriptor);
}

/* After EAGAIN a part of the packet may have gone, so that ends the connection too. */
ssize_t vsock_send(int descriptor, const uint8_t *packet, size_t length)
{
    ssize_t sent = send(descriptor, packet, length, MSG_NOSIGNAL);

    return sent >= 0 ? sent : check_connecting(descriptor);
}
