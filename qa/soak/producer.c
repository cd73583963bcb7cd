/*
 * Makes a known number of records.
 *
 *   producer steady RUN COUNT      marks inside a span, and is killed before it can end that
 *   producer burst RUN COUNT       the same, as fast as it can
 *   producer threads RUN COUNT     the same, with a thread for each mark, all alive at once
 *   producer processes RUN COUNT   likewise, with processes
 *   producer jailed RUN COUNT      makes half of the marks in ./jail, as another user than root
 *   producer spans RUN COUNT       starts spans, and leaves them running until standard input ends
 *   producer calls                 for each number that it reads, makes so many numbered system
 *                                  calls and prints its total
 */
#include "pmda/libweave/weave.h"

#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    JAILED_USER = 4000,
    STACK_SIZE = 128 << 10
};

static const char *run;
static long count;
static pthread_barrier_t all_have_marked;

static void mark(long n)
{
    weave_mark("soak.mark", WEAVE_STR("run", run), WEAVE_INT("n", n));
}

static void mark_steadily(void)
{
    for (long n = 0; n < count; n++) {
        mark(n);
        if (n % 50 == 0)
            usleep(20000);
    }
}

static void mark_in_a_burst(void)
{
    for (long n = 0; n < count; n++)
        mark(n);
}

static void *mark_and_wait(void *n)
{
    mark(*(long *)n);
    free(n);
    pthread_barrier_wait(&all_have_marked);
    return NULL;
}

static void mark_in_threads(void)
{
    pthread_attr_t attributes;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_barrier_init(&all_have_marked, NULL, (unsigned)count + 1);
    for (long n = 0; n < count; n++) {
        long *own = malloc(sizeof *own);
        if (!own)
            err(EXIT_FAILURE, "malloc");
        *own = n;
        if (pthread_create(&(pthread_t){0}, &attributes, mark_and_wait, own) != 0)
            errx(EXIT_FAILURE, "cannot start thread %ld", n);
    }
    pthread_barrier_wait(&all_have_marked);
}

/* The children wait until the last has been started. */
static void mark_in_processes(void)
{
    int gate[2], status;

    if (pipe(gate) != 0)
        err(EXIT_FAILURE, "pipe");
    for (long n = 0; n < count; n++) {
        pid_t child = fork();
        if (child < 0)
            err(EXIT_FAILURE, "fork");
        if (child == 0) {
            close(gate[1]);
            mark(n);
            _exit(read(gate[0], &status, 1) != 0);
        }
    }
    close(gate[1]);
    while (wait(&status) > 0)
        if (status != 0)
            errx(EXIT_FAILURE, "a child ended with the status %#x", status);
}

static void mark_in_jail(void)
{
    for (long n = 0; n < count; n++) {
        if (n == count / 2 && (chroot("jail") != 0 || chdir("/") != 0 || setuid(JAILED_USER) != 0))
            err(EXIT_FAILURE, "cannot drop root");
        mark(n);
    }
}

static void mark_and_die(void (*make_marks)(void))
{
    WEAVE_SCOPE("soak.run", WEAVE_STR("run", run));
    make_marks();
    raise(SIGKILL);
}

static void hold_spans(void)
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
    static const struct {
        const char *name;
        void (*make_marks)(void);
    } ways[] = {
        {"steady", mark_steadily},        {"burst", mark_in_a_burst}, {"threads", mark_in_threads},
        {"processes", mark_in_processes}, {"jailed", mark_in_jail},
    };

    if (argc == 2 && strcmp(argv[1], "calls") == 0) {
        make_calls();
        return EXIT_SUCCESS;
    }
    if (argc != 4)
        errx(2, "usage: producer calls | WAY RUN COUNT");
    run = argv[2];
    count = strtol(argv[3], NULL, 10);
    if (strcmp(argv[1], "spans") == 0) {
        hold_spans();
        return EXIT_SUCCESS;
    }
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++)
        if (strcmp(argv[1], ways[i].name) == 0)
            mark_and_die(ways[i].make_marks);
    errx(2, "there is no way called %s", argv[1]);
}
