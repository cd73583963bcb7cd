/* Does known things for the kernel's tracer to see: kernel_load WHAT [COUNT] */
#include <fcntl.h>
#include <pcp/weave.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

long probed_sum(long count);

static double seconds_on(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Prints the calls a second. */
static void call_getppid(long count)
{
    double start = seconds_on(CLOCK_MONOTONIC);

    for (long i = 0; i < count; i++)
        syscall(SYS_getppid);
    printf("%.0f\n", (double)count / (seconds_on(CLOCK_MONOTONIC) - start));
}

/* Call i writes i % 8 bytes at offset 100 * i; every fifth goes to descriptor -1 and fails. */
static void write_often(long count)
{
    dup2(open("/dev/null", O_WRONLY), 9);
    for (long i = 1; i <= count; i++)
        syscall(SYS_pwrite64, i % 5 ? 9 : -1, "hunter2!", i % 8, 100 * i);
}

static void mark_calls(long count)
{
    for (long i = 0; i < count; i++) {
        weave_span_t span = weave_begin("call");
        syscall(SYS_getppid);
        weave_end(span, 0);
    }
}

/* Uses a CPU for so many milliseconds, and sleeps for as many. */
static void spin_and_sleep(long milliseconds)
{
    weave_span_t span = weave_begin("work");
    double until = seconds_on(CLOCK_THREAD_CPUTIME_ID) + (double)milliseconds / 1e3;

    while (seconds_on(CLOCK_THREAD_CPUTIME_ID) < until)
        continue;
    usleep((useconds_t)milliseconds * 1000);
    weave_end(span, 0);
}

static void *run_thread(void *unused)
{
    pthread_setname_np(pthread_self(), "worker");
    syscall(SYS_getppid);
    return unused;
}

static void start_threads(long count)
{
    for (pthread_t thread; count-- > 0;)
        if (pthread_create(&thread, NULL, run_thread, NULL) == 0)
            pthread_join(thread, NULL);
}

/* Through a pointer, so that the compiler keeps every call. */
static long (*volatile sum)(long) = probed_sum;

long probed_sum(long count)
{
    return count ? count + sum(count - 1) : 0;
}

static void recurse(long count)
{
    printf("%ld\n", sum(count));
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(long count);
    } loads[] = {
        {"getppid", call_getppid}, {"write", write_often},     {"mark", mark_calls},
        {"work", spin_and_sleep},  {"threads", start_threads}, {"recurse", recurse},
    };

    for (size_t i = 0; argc == 3 && i < sizeof loads / sizeof *loads; i++) {
        if (strcmp(argv[1], loads[i].name) == 0) {
            loads[i].run(strtol(argv[2], NULL, 10));
            return 0;
        }
    }
    fprintf(stderr, "usage: kernel_load WHAT COUNT\n");
    return 2;
}
