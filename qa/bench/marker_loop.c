/*
 * marker_loop STYLE THREADS COUNT [RATE]: hits a marker COUNT times on each thread, for Weave or,
 * with -DWITH_LTTNG, for LTTng-UST. Each line on standard input starts a pass, and the answer is
 * its cost in ns a hit. With RATE, in hits a second over all threads, the hits are paced, and the
 * answer is the time of day at which they began.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifdef WITH_LTTNG
#include <lttng/tracef.h>

#include "qa/bench/marker_lttng.h"

#define MARK_INTEGERS(a, b) lttng_ust_tracepoint(bench, integers, a, b)
#define MARK_PRINTF(...) lttng_ust_tracef(__VA_ARGS__)
#define MARK_DISABLED(a, b) lttng_ust_tracepoint(bench, disabled, a, b)
#else
#include <pcp/weave.h>
#define MARK_INTEGERS(a, b) weave_mark("bench.integers", WEAVE_INT("a", a), WEAVE_INT("b", b))
#define MARK_PRINTF(...) weave_markf("bench.printf", __VA_ARGS__)
#define MARK_DISABLED(a, b) weave_mark("bench.disabled", WEAVE_INT("a", a), WEAVE_INT("b", b))
#endif

enum {
    THREADS_MAX = 16,
    STRIDE = 10000 /* hits between two looks at the clock, when paced */
};

#define LOOP __attribute__((noinline, aligned(64))) static void

static void (*loop)(int from, int to);
static int count, threads;
static double rate, costs[THREADS_MAX];
static pthread_barrier_t barrier;

LOOP integers(int from, int to)
{
    unsigned noise = from + 1; /* so that the values do not compress to nothing */
    for (int i = from; i < to; i++) {
        noise = noise * 1664525 + 1013904223;
        MARK_INTEGERS(i, (int)(noise >> 22));
    }
}

/* Every bit of both values is random, so nothing can compress them. */
LOOP random_integers(int from, int to)
{
    static _Thread_local uint64_t state;
    uint64_t bits = state ?: (uintptr_t)&state;
    for (int i = from; i < to; i++) {
        bits ^= bits << 13;
        bits ^= bits >> 7;
        bits ^= bits << 17;
        MARK_INTEGERS((int)bits, (int)(bits >> 32));
    }
    state = bits;
}

LOOP printf_style(int from, int to)
{
    static const char *const names[] = {"uid=ann,dc=example,dc=org",
                                        "uid=robert,dc=example,dc=org"};
    for (int i = from; i < to; i++)
        MARK_PRINTF("search %d for %s", i, names[i & 1]);
}

LOOP disabled(int from, int to)
{
    for (int i = from; i < to; i++) {
        MARK_DISABLED(i, i & 1023);
        __asm__ volatile("" ::: "memory");
    }
}

static double seconds_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double paced_pass(void)
{
    double began = seconds_on(CLOCK_REALTIME), start = seconds_on(CLOCK_MONOTONIC);
    for (int done = 0; done < count; done += STRIDE) {
        double wait = start + (double)done * threads / rate - seconds_on(CLOCK_MONOTONIC);
        if (wait > 0)
            nanosleep(&(struct timespec){(time_t)wait, (long)(wait * 1e9) % 1000000000}, NULL);
        loop(done, done + STRIDE < count ? done + STRIDE : count);
    }
    return began;
}

/* By the thread's own CPU time, since the consumer and the other thread may share its core. */
static double timed_pass(void)
{
    double start = seconds_on(CLOCK_THREAD_CPUTIME_ID);
    loop(0, count);
    return (seconds_on(CLOCK_THREAD_CPUTIME_ID) - start) * 1e9 / count;
}

static void *work(void *cost)
{
    for (;;) {
        pthread_barrier_wait(&barrier);
        *(double *)cost = rate > 0 ? paced_pass() : timed_pass();
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc < 4)
        return 2;
    loop = strcmp(argv[1], "integers") == 0 ? integers
           : strcmp(argv[1], "random") == 0 ? random_integers
           : strcmp(argv[1], "printf") == 0 ? printf_style
                                            : disabled;
    threads = atoi(argv[2]);
    count = atoi(argv[3]);
    rate = argc > 4 ? atof(argv[4]) : 0;
    if (threads < 1 || threads > THREADS_MAX)
        return 2;

    pthread_barrier_init(&barrier, NULL, threads + 1);
    for (int i = 0; i < threads; i++)
        pthread_create(&(pthread_t){0}, NULL, work, &costs[i]);
    for (char line[64]; fgets(line, sizeof line, stdin);) {
        double sum = 0;
        pthread_barrier_wait(&barrier);
        pthread_barrier_wait(&barrier);
        for (int i = 0; i < threads; i++)
            sum += costs[i];
        printf("%.6f\n", sum / threads);
        fflush(stdout);
    }
    return 0;
}
