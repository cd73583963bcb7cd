#include "pmda/clock/address.h"

#include <errno.h>
#include <netdb.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <linux/vm_sockets.h>

#define DEFAULT_PORT "44330"
#define VSOCK_PREFIX "vsock:"
#define DIGITS "0123456789"
#define HOST_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-_:%"

struct lookup {
    atomic_int owners;
    _Atomic enum lookup_status status; /* what follows is set once this is not LOOKUP_WAITING */
    struct address address;
    struct error error;
    struct endpoint endpoint;
    unsigned attempt;
};

/* From 1 to `most`, up to the character `end`. */
static bool is_number(const char *text, char end, long long most)
{
    size_t length = strspn(text, DIGITS);
    long long number = strtoll(text, NULL, 10);

    return length <= 10 && text[length] == end && number >= 1 && number <= most;
}

/* The highest CID and the highest port stand for any. */
static bool parse_vsock(const char *text, struct endpoint *endpoint, struct error *error)
{
    const char *cid = text + strlen(VSOCK_PREFIX), *colon = strchr(cid, ':');

    if (!is_number(cid, ':', UINT32_MAX - 1) || !is_number(colon + 1, '\0', UINT32_MAX - 1))
        return error_set(error, "'%s' is not of the form vsock:CID:PORT, as in vsock:2:%s", text,
                         DEFAULT_PORT);
    *endpoint = (struct endpoint){.is_vsock = true, .cid = (unsigned)strtoul(cid, NULL, 10)};
    snprintf(endpoint->host, sizeof endpoint->host, "%.*s", (int)(colon - text), text);
    snprintf(endpoint->port, sizeof endpoint->port, "%s", colon + 1);
    return true;
}

bool endpoint_parse(const char *text, struct endpoint *endpoint, struct error *error)
{
    const char *host = text, *end = text + strlen(text), *port = DEFAULT_PORT;
    const char *colon = strchr(text, ':');
    struct address address;

    /* With one colon, it is a host of that name. */
    if (strncmp(text, VSOCK_PREFIX, strlen(VSOCK_PREFIX)) == 0 && strrchr(text, ':') != colon)
        return parse_vsock(text, endpoint, error);
    endpoint->is_vsock = false;
    if (text[0] == '[') {
        host++;
        end = strchr(text, ']');
        if (!end || (end[1] != '\0' && end[1] != ':'))
            return error_set(error, "'%s' is not of the form [ADDRESS]:PORT", text);
        port = end[1] ? end + 2 : port;
    } else if (colon && !strchr(colon + 1, ':')) {
        end = colon;
        port = colon + 1;
    }
    size_t length = (size_t)(end - host);

    if (length == 0 || length >= sizeof endpoint->host || strspn(host, HOST_CHARACTERS) < length)
        return error_set(error, "'%s' is not of the form HOST or HOST:PORT", text);
    if (!is_number(port, '\0', UINT16_MAX))
        return error_set(error, "the port in '%s' is not a number from 1 to 65535", text);
    snprintf(endpoint->host, sizeof endpoint->host, "%.*s", (int)length, host);
    snprintf(endpoint->port, sizeof endpoint->port, "%s", port);
    /* One that names an interface can be checked only once that is up. */
    if (strchr(endpoint->host, ':') && !strchr(endpoint->host, '%') &&
        !endpoint_address(endpoint, &address))
        return error_set(error, "'%s' is not an IPv6 address", endpoint->host);
    return true;
}

/* Returns what getaddrinfo() does. */
static int find_address(const struct endpoint *endpoint, int flags, unsigned attempt,
                        struct address *address)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_DGRAM, .ai_flags = flags | AI_NUMERICSERV};
    struct addrinfo *all, *one;
    int status = getaddrinfo(endpoint->host, endpoint->port, &hints, &all);
    unsigned count = 1;

    if (status != 0)
        return status;
    for (one = all; one->ai_next; one = one->ai_next)
        count++;
    one = all;
    for (unsigned i = 0; i < attempt % count && one->ai_next; i++)
        one = one->ai_next;
    memcpy(&address->socket, one->ai_addr, one->ai_addrlen);
    address->length = one->ai_addrlen;
    freeaddrinfo(all);
    return 0;
}

bool endpoint_address(const struct endpoint *endpoint, struct address *address)
{
    if (!endpoint->is_vsock)
        return find_address(endpoint, AI_NUMERICHOST, 0, address) == 0;
    const struct sockaddr_vm vsock = {.svm_family = AF_VSOCK,
                                      .svm_cid = endpoint->cid,
                                      .svm_port = (unsigned)strtoul(endpoint->port, NULL, 10)};

    memcpy(&address->socket, &vsock, sizeof vsock);
    address->length = sizeof vsock;
    return true;
}

int socket_give_up(int descriptor)
{
    int cause = errno;

    close(descriptor);
    errno = cause;
    return -1;
}

static void *run_lookup(void *argument)
{
    struct lookup *lookup = argument;
    int status = find_address(&lookup->endpoint, 0, lookup->attempt, &lookup->address);

    if (status != 0)
        error_set(&lookup->error, "%s", gai_strerror(status));
    lookup->status = status == 0 ? LOOKUP_DONE : LOOKUP_FAILED;
    lookup_free(lookup);
    return NULL;
}

struct lookup *lookup_start(const struct endpoint *endpoint, unsigned attempt)
{
    struct lookup *lookup = must_calloc(1, sizeof *lookup);
    pthread_t thread;

    lookup->endpoint = *endpoint;
    lookup->attempt = attempt;
    lookup->owners = 1;
    if (endpoint_address(endpoint, &lookup->address)) {
        lookup->status = LOOKUP_DONE;
        return lookup;
    }
    lookup->owners = 2;
    int status = pthread_create(&thread, NULL, run_lookup, lookup);

    if (status == 0) {
        pthread_detach(thread);
    } else {
        error_set(&lookup->error, "no thread to look it up: %s", strerror(status));
        lookup->status = LOOKUP_FAILED;
        lookup->owners = 1;
    }
    return lookup;
}

enum lookup_status lookup_result(struct lookup *lookup, struct address *address,
                                 struct error *error)
{
    enum lookup_status status = lookup->status;

    if (status == LOOKUP_DONE)
        *address = lookup->address;
    else if (status == LOOKUP_FAILED)
        *error = lookup->error;
    return status;
}

void lookup_free(struct lookup *lookup)
{
    if (lookup && --lookup->owners == 0)
        free(lookup);
}
