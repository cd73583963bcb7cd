/*
 * Traffic and events for the tests of clocks. Each event is a span that knows the true time: its
 * fields `sec` and `nsec` are the real wall clock just before it started, and its status is how
 * many ns later that clock was read again.
 *
 *   clock_workload ticks COUNT GAP_US
 *   clock_workload serve ADDRESS PORT               answers one TCP connection
 *   clock_workload ask ADDRESS PORT COUNT GAP_US
 *   clock_workload flood ADDRESS PORT ON_MS OFF_MS  UDP at 40 Mbit/s, until it is killed
 */
#include "pmda/libweave/weave.h"

#include <arpa/inet.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define TIMED_SPAN(name, ...) \
    do { \
        struct timespec before = wall_now(); \
        weave_span_t span = weave_begin(name, WEAVE_INT("sec", before.tv_sec), \
                                        WEAVE_INT("nsec", before.tv_nsec), __VA_ARGS__); \
        weave_end(span, ns_since(before)); \
    } while (0)

static struct timespec wall_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return now;
}

static int ns_since(struct timespec before)
{
    struct timespec now = wall_now();
    long long ns = (now.tv_sec - before.tv_sec) * 1000000000LL + now.tv_nsec - before.tv_nsec;

    return ns < INT32_MAX ? (int)ns : INT32_MAX;
}

static long number(const char *text)
{
    return strtol(text, NULL, 10);
}

/* The later ones of each few run from warm caches, and so know the time best. */
static void make_ticks(long count, long gap_us)
{
    for (long i = 0; i < count; i++) {
        TIMED_SPAN("tick", WEAVE_INT("n", i));
        if (i % 5 == 4)
            usleep(5 * gap_us);
    }
}

static int open_socket(char **words, int type,
                       int (*attach)(int, const struct sockaddr *, socklen_t))
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(number(words[1]))};
    int descriptor = socket(AF_INET, type, 0);

    if (inet_pton(AF_INET, words[0], &address.sin_addr) != 1 || descriptor < 0 ||
        attach(descriptor, (const struct sockaddr *)&address, sizeof address) < 0)
        err(1, "%s:%s", words[0], words[1]);
    return descriptor;
}

static int bind_to(int descriptor, const struct sockaddr *address, socklen_t length)
{
    return bind(descriptor, address, length) < 0 ? -1 : listen(descriptor, 1);
}

static int connect_to(int descriptor, const struct sockaddr *address, socklen_t length)
{
    return connect(descriptor, address, length);
}

static void send_message(int descriptor, const char *kind, long index)
{
    char key[32] = "";

    snprintf(key, sizeof key, "%s %ld", kind, index);
    TIMED_SPAN("sent", WEAVE_STR("send", key));
    if (write(descriptor, key, sizeof key) != sizeof key)
        err(1, "write");
}

static int receive_message(int descriptor)
{
    char key[33] = "";

    if (recv(descriptor, key, sizeof key - 1, MSG_WAITALL) <= 0)
        return 0;
    TIMED_SPAN("received", WEAVE_STR("receive", key));
    return 1;
}

static void serve(int listener)
{
    int connection = accept(listener, NULL, NULL);

    for (long i = 0; receive_message(connection); i++)
        send_message(connection, "reply", i);
}

static void ask(int connection, long count, long gap_us)
{
    for (long i = 0; i < count; i++) {
        send_message(connection, "request", i);
        if (!receive_message(connection))
            errx(1, "no reply");
        usleep(gap_us);
    }
}

static void flood(int descriptor, long on_ms, long off_ms)
{
    static const char payload[1250];

    for (;;) {
        for (long ms = 0; ms < on_ms; ms++) {
            for (int i = 0; i < 4; i++)
                send(descriptor, payload, sizeof payload, MSG_DONTWAIT);
            usleep(900);
        }
        usleep(off_ms * 1000);
    }
}

int main(int argc, char **argv)
{
    if (argc == 4 && strcmp(argv[1], "ticks") == 0)
        make_ticks(number(argv[2]), number(argv[3]));
    else if (argc == 4 && strcmp(argv[1], "serve") == 0)
        serve(open_socket(argv + 2, SOCK_STREAM, bind_to));
    else if (argc == 6 && strcmp(argv[1], "ask") == 0)
        ask(open_socket(argv + 2, SOCK_STREAM, connect_to), number(argv[4]), number(argv[5]));
    else if (argc == 6 && strcmp(argv[1], "flood") == 0)
        flood(open_socket(argv + 2, SOCK_DGRAM, connect_to), number(argv[4]), number(argv[5]));
    else
        errx(2, "wrong arguments");
    return 0;
}
