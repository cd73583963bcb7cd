/* Prints the CPU time, in ns, of placing a stamp and of taking one. */
#include "pmda/clock/clock.h"

#include <stdio.h>
#include <time.h>

enum {
    ROUNDS = 20000000
};

static double cpu_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(void)
{
    struct clock *clock = clock_new(NULL);
    int64_t first = clock_raw_now();
    double start = cpu_ns();

    /* Stamps as from a million events a second. */
    for (int64_t i = 0; i < ROUNDS; i++)
        clock_place_raw(clock, first + i * MICROSECOND);
    double placed = cpu_ns();

    for (int i = 0; i < ROUNDS; i++)
        clock_raw_now();
    printf("%.2f %.2f\n", (placed - start) / ROUNDS, (cpu_ns() - placed) / ROUNDS);
    clock_free(clock);
    return 0;
}
