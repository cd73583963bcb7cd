/* A span for each call on a file or a socket. Its status is errno, or 0. */
#undef _FORTIFY_SOURCE /* these make the names below macros or aliases */
#undef _FILE_OFFSET_BITS
#undef _TIME_BITS

#include "pmda/libweave/preload/wrap.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <unistd.h>

/* What programs built with _FORTIFY_SOURCE call instead. */
int __open_2(const char *path, int flags);
int __open64_2(const char *path, int flags);
int __openat_2(int directory, const char *path, int flags);
int __openat64_2(int directory, const char *path, int flags);
ssize_t __read_chk(int fd, void *data, size_t size, size_t room);
ssize_t __pread_chk(int fd, void *data, size_t size, off_t at, size_t room);
ssize_t __pread64_chk(int fd, void *data, size_t size, off64_t at, size_t room);
ssize_t __recv_chk(int fd, void *data, size_t size, size_t room, int flags);
ssize_t __recvfrom_chk(int fd, void *data, size_t size, size_t room, int flags, __SOCKADDR_ARG from,
                       socklen_t *length);

static int status_of(ssize_t result)
{
    return result < 0 ? errno : 0;
}

/* A call that is cancelled or jumped out of never ends its span, so nothing may nest in it. */
#define BEGIN_ALONE(...) \
    __extension__({ \
        weave_span_t begun = BEGIN(__VA_ARGS__); \
        if (begun.id) \
            weave_leave(begun); \
        begun; \
    })

#define TRACE(name, function, arguments, end_field, ...) \
    __auto_type next = NEXT(function); \
    weave_span_t span = BEGIN_ALONE(name, __VA_ARGS__); \
    __auto_type result = next arguments; \
    weave_end(span, status_of(result), end_field); \
    return result

/* A path is read only once the kernel has shown that it can be. */
#define OPEN(function, parameters, arguments) \
    WRAPPER int function parameters \
    { \
        __auto_type next = NEXT(function); \
        weave_span_t span = BEGIN_ALONE("io.open", WEAVE_INT("flags", flags)); \
        int result = next arguments; \
        int status = status_of(result); \
        weave_end(span, status, WEAVE_INT("fd", result), \
                  WEAVE_STR("path", status == EFAULT || status == EINVAL ? "" : path)); \
        return result; \
    }

#define MODE_AFTER(flags) \
    __extension__({ \
        va_list rest; \
        va_start(rest, flags); \
        mode_t given = \
            ((flags)&O_CREAT) || ((flags)&O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0; \
        va_end(rest); \
        given; \
    })

#define TRANSFER(name, function, parameters, arguments) \
    WRAPPER ssize_t function parameters \
    { \
        TRACE(name, function, arguments, WEAVE_INT("bytes", result < 0 ? 0 : result), \
              WEAVE_INT("fd", fd)); \
    }

#define ON_DESCRIPTOR(name, function) \
    WRAPPER int function(int fd) \
    { \
        __auto_type next = NEXT(function); \
        weave_span_t span = BEGIN_ALONE(name, WEAVE_INT("fd", fd)); \
        int result = next(fd); \
        weave_end(span, status_of(result)); \
        return result; \
    }

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses) */

/* clang-format off */
OPEN(open, (const char *path, int flags, ...), (path, flags, MODE_AFTER(flags)))
OPEN(open64, (const char *path, int flags, ...), (path, flags, MODE_AFTER(flags)))
OPEN(openat, (int directory, const char *path, int flags, ...),
     (directory, path, flags, MODE_AFTER(flags)))
OPEN(openat64, (int directory, const char *path, int flags, ...),
     (directory, path, flags, MODE_AFTER(flags)))
OPEN(__open_2, (const char *path, int flags), (path, flags))
OPEN(__open64_2, (const char *path, int flags), (path, flags))
OPEN(__openat_2, (int directory, const char *path, int flags), (directory, path, flags))
OPEN(__openat64_2, (int directory, const char *path, int flags), (directory, path, flags))

ON_DESCRIPTOR("io.close", close)
ON_DESCRIPTOR("io.sync", fsync)
ON_DESCRIPTOR("io.sync", fdatasync)

TRANSFER("io.read", read, (int fd, void *data, size_t size), (fd, data, size))
TRANSFER("io.read", readv, (int fd, const struct iovec *parts, int count), (fd, parts, count))
TRANSFER("io.read", pread, (int fd, void *data, size_t size, off_t at), (fd, data, size, at))
TRANSFER("io.read", pread64, (int fd, void *data, size_t size, off64_t at), (fd, data, size, at))
TRANSFER("io.read", __read_chk, (int fd, void *data, size_t size, size_t room),
         (fd, data, size, room))
TRANSFER("io.read", __pread_chk, (int fd, void *data, size_t size, off_t at, size_t room),
         (fd, data, size, at, room))
TRANSFER("io.read", __pread64_chk, (int fd, void *data, size_t size, off64_t at, size_t room),
         (fd, data, size, at, room))

TRANSFER("io.write", write, (int fd, const void *data, size_t size), (fd, data, size))
TRANSFER("io.write", writev, (int fd, const struct iovec *parts, int count), (fd, parts, count))
TRANSFER("io.write", pwrite, (int fd, const void *data, size_t size, off_t at),
         (fd, data, size, at))
TRANSFER("io.write", pwrite64, (int fd, const void *data, size_t size, off64_t at),
         (fd, data, size, at))
TRANSFER("io.write", sendfile, (int fd, int from, off_t *at, size_t size), (fd, from, at, size))
TRANSFER("io.write", sendfile64, (int fd, int from, off64_t *at, size_t size),
         (fd, from, at, size))

TRANSFER("io.recv", recv, (int fd, void *data, size_t size, int flags), (fd, data, size, flags))
TRANSFER("io.recv", __recv_chk, (int fd, void *data, size_t size, size_t room, int flags),
         (fd, data, size, room, flags))
TRANSFER("io.recv", recvmsg, (int fd, struct msghdr *message, int flags), (fd, message, flags))
TRANSFER("io.recv", recvfrom,
         (int fd, void *data, size_t size, int flags, __SOCKADDR_ARG from, socklen_t *length),
         (fd, data, size, flags, from, length))
TRANSFER("io.recv", __recvfrom_chk,
         (int fd, void *data, size_t size, size_t room, int flags, __SOCKADDR_ARG from,
          socklen_t *length),
         (fd, data, size, room, flags, from, length))

TRANSFER("io.send", send, (int fd, const void *data, size_t size, int flags),
         (fd, data, size, flags))
TRANSFER("io.send", sendmsg, (int fd, const struct msghdr *message, int flags),
         (fd, message, flags))
TRANSFER("io.send", sendto,
         (int fd, const void *data, size_t size, int flags, __CONST_SOCKADDR_ARG to,
          socklen_t length),
         (fd, data, size, flags, to, length))
/* clang-format on */

WRAPPER int accept(int fd, __SOCKADDR_ARG from, socklen_t *length)
{
    TRACE("io.accept", accept, (fd, from, length), WEAVE_INT("connection", result),
          WEAVE_INT("fd", fd));
}

WRAPPER int accept4(int fd, __SOCKADDR_ARG from, socklen_t *length, int flags)
{
    TRACE("io.accept", accept4, (fd, from, length, flags), WEAVE_INT("connection", result),
          WEAVE_INT("fd", fd));
}

struct socket_peer {
    char address[sizeof(struct sockaddr_un)];
    int port;
};

static struct socket_peer peer_of(const struct sockaddr *given, socklen_t length)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
    } address = {0};
    struct socket_peer peer = {0};
    int saved_errno = errno;
    memcpy(&address, given, length < sizeof address ? length : sizeof address);
    if (address.any.sa_family == AF_INET) {
        inet_ntop(AF_INET, &address.v4.sin_addr, peer.address, sizeof peer.address);
        peer.port = ntohs(address.v4.sin_port);
    } else if (address.any.sa_family == AF_INET6) {
        inet_ntop(AF_INET6, &address.v6.sin6_addr, peer.address, sizeof peer.address);
        peer.port = ntohs(address.v6.sin6_port);
    } else if (address.any.sa_family == AF_UNIX) {
        memcpy(peer.address, address.local.sun_path, sizeof address.local.sun_path);
        if (!peer.address[0])
            peer.address[0] = '@';
    }
    errno = saved_errno;
    return peer;
}

WRAPPER int connect(int fd, __CONST_SOCKADDR_ARG to, socklen_t length)
{
    __auto_type next = NEXT(connect);
    weave_span_t span = BEGIN_ALONE("io.connect", WEAVE_INT("fd", fd));
    int result = next(fd, to, length), status = status_of(result);
    struct socket_peer peer = {0};
    if (span.id && length && status != EFAULT && status != EBADF && status != EINVAL &&
        status != ENOTSOCK)
        peer = peer_of(to.__sockaddr__, length);
    weave_end(span, status, WEAVE_STR("address", peer.address), WEAVE_INT("port", peer.port));
    return result;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses) */
