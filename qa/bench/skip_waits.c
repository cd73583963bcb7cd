/*
 * Preloaded into pmweave, this lets SKIP_SECONDS pass quickly once the file "idle" exists, and then
 * makes the file "skipped". A feed's threads keep time by CLOCK_BOOTTIME, and each of their waits
 * moves that on and returns at once. After 1000 s a wait moves it ten times as far, which leaves
 * out only fetches between samples: those are 5 s apart by then.
 */
#include "metrics/util/base.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#pragma GCC visibility push(default)

static _Atomic int64_t skipped;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved */
int clock_gettime(clockid_t clock, struct timespec *time)
{
    int code = (int)syscall(SYS_clock_gettime, clock, time);

    if (clock == CLOCK_BOOTTIME) {
        int64_t later = time->tv_sec * SECOND + time->tv_nsec + skipped;
        *time = (struct timespec){later / SECOND, later % SECOND};
    }
    return code;
}

int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *lock, clockid_t clock,
                           const struct timespec *until)
{
    typeof(pthread_cond_clockwait) *real = dlsym(RTLD_NEXT, "pthread_cond_clockwait");
    int64_t limit = strtoll(getenv("SKIP_SECONDS") ?: "0", NULL, 10) * SECOND;
    int64_t wait = max_i64(0, until->tv_sec * SECOND + until->tv_nsec - clock_read(clock));

    if (skipped >= limit || access("idle", F_OK) < 0)
        return real(condition, lock, clock, until);
    skipped += wait * (skipped > 1000 * SECOND ? 10 : 1);
    if (skipped >= limit)
        close(creat("skipped", 0600));
    return ETIMEDOUT;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
