/*
 * Makes a known number of records.
 *
 *   producer steady RUN COUNT   marks inside a span, and is killed before it can end that
 *   producer burst RUN COUNT    the same, as fast as it can
 *   producer spans RUN COUNT    starts spans, and leaves them running until standard input ends
 *   producer calls              for each number that it reads, makes so many numbered system calls
 *                               and prints its total
 */
#include "pmda/libweave/weave.h"

#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static void mark_and_die(const char *run, long count, bool rests)
{
    WEAVE_SCOPE("soak.run", WEAVE_STR("run", run));
    for (long n = 0; n < count; n++) {
        weave_mark("soak.mark", WEAVE_STR("run", run), WEAVE_INT("n", n));
        if (rests && n % 50 == 0)
            usleep(20000);
    }
    raise(SIGKILL);
}

static void hold_spans(const char *run, long count)
{
    for (long n = 0; n < count; n++)
        weave_leave(weave_begin("soak.held", WEAVE_STR("run", run), WEAVE_INT("n", n)));
    puts("started");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
}

static void make_calls(void)
{
    char line[32];
    long total = 0;

    while (fgets(line, sizeof line, stdin)) {
        for (long end = total + strtol(line, NULL, 10); total < end; total++)
            syscall(SYS_pwrite64, -1, "", 0, total);
        printf("%ld\n", total);
        fflush(stdout);
    }
}

int main(int argc, char **argv)
{
    const char *what = argc > 1 ? argv[1] : "";

    if (argc == 2 && strcmp(what, "calls") == 0) {
        make_calls();
    } else if (argc == 4 && strcmp(what, "spans") == 0) {
        hold_spans(argv[2], strtol(argv[3], NULL, 10));
    } else if (argc == 4 && (strcmp(what, "steady") == 0 || strcmp(what, "burst") == 0)) {
        mark_and_die(argv[2], strtol(argv[3], NULL, 10), strcmp(what, "steady") == 0);
    } else {
        fprintf(stderr, "usage: producer calls | steady|burst|spans RUN COUNT\n");
        return 2;
    }
    return EXIT_SUCCESS;
}
