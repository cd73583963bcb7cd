/*
 * dashboard_keys WHAT TEXT COMMAND...: runs the dashboard on a 200x60 terminal of its own until
 * TEXT appears, and then prints one figure:
 *
 *   first   the seconds that took
 *   idle    the percentage of a core that it uses over the next ten seconds
 *   keys    the most ms that any of 200 keys waited for the screen that it asks for
 */
#include "metrics/util/text.h"

#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define TIMEOUT 60.0

static double seconds_on(clockid_t clock)
{
    struct timespec now = {0};

    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

/* Reads until `text` comes, or with NULL, for the whole time. Returns the seconds that it took. */
static double watch(int terminal, const char *text, double limit)
{
    struct pollfd output = {.fd = terminal, .events = POLLIN};
    double start = seconds_on(CLOCK_MONOTONIC);
    struct buffer seen = {0};
    bool is_found = false;
    ssize_t got = 1;

    while (!is_found && got > 0 && seconds_on(CLOCK_MONOTONIC) - start < limit) {
        if (poll(&output, 1, 10) <= 0)
            continue;
        got = read(terminal, buffer_reserve(&seen, BUFSIZ), BUFSIZ);
        seen.length += got > 0 ? got : 0;
        is_found = text && memmem(seen.data, seen.length, text, strlen(text));
    }
    if (got <= 0 || (text && !is_found)) {
        fprintf(stderr, "dashboard_keys: \"%s\" did not appear\n", text ? text : "more");
        exit(EXIT_FAILURE);
    }
    buffer_free(&seen);
    return seconds_on(CLOCK_MONOTONIC) - start;
}

static double idle_percentage(int terminal, pid_t child)
{
    clockid_t clock;

    if (clock_getcpuclockid(child, &clock) != 0)
        exit(EXIT_FAILURE);
    watch(terminal, NULL, 1);

    double before = seconds_on(clock), elapsed = watch(terminal, NULL, 10);
    return 100 * (seconds_on(clock) - before) / elapsed;
}

/* To the help and back, each of which draws the whole screen down to its last line. */
static double slowest_key(int terminal)
{
    double slowest = 0;

    for (int i = 0; i < 200; i++) {
        watch(terminal, NULL, 0.03);
        if (write(terminal, i % 2 ? "q" : "?", 1) != 1)
            exit(EXIT_FAILURE);
        double time = watch(terminal, i % 2 ? "Quit" : "manual", TIMEOUT);
        slowest = time > slowest ? time : slowest;
    }
    return 1000 * slowest;
}

int main(int argc, char **argv)
{
    int terminal;

    if (argc < 4) {
        fputs("usage: dashboard_keys first|idle|keys TEXT COMMAND...\n", stderr);
        return EXIT_FAILURE;
    }
    setenv("TERM", "xterm-256color", 1);

    double start = seconds_on(CLOCK_MONOTONIC);
    pid_t child = forkpty(&terminal, NULL, NULL, &(struct winsize){.ws_row = 60, .ws_col = 200});
    if (child == 0)
        execvp(argv[3], argv + 3);
    if (child <= 0) {
        perror(argv[3]);
        return EXIT_FAILURE;
    }
    watch(terminal, argv[2], TIMEOUT);
    printf("%.3f\n", !strcmp(argv[1], "first")  ? seconds_on(CLOCK_MONOTONIC) - start
                     : !strcmp(argv[1], "idle") ? idle_percentage(terminal, child)
                                                : slowest_key(terminal));
    close(terminal);
    waitpid(child, NULL, 0);
    return EXIT_SUCCESS;
}
