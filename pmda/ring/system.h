/* What producers and the agent both ask of the system. Safe in signal handlers. */
#pragma once

#include "pmda/ring/format.h"

#include <sys/types.h>
#include <time.h>

/* Straight to the kernel: the C library's versions are cancellation points, and may be wrapped. */
int system_open(const char *path, int flags, mode_t mode);
void system_close(int fd);
/* Reads up to `size` - 1 bytes and ends them with a NUL. Returns their number. */
size_t system_read(int fd, char *text, size_t size);
size_t system_read_file(const char *path, char *text, size_t size);

/* Locks the first byte for the open file description, without waiting. `type` is as for fcntl(2).
 */
bool system_lock(int fd, int type);

/* All '0' if it cannot be known. */
void system_boot_id(char id[RING_BOOT_LENGTH + 1]);
/* 0 if it cannot be known. */
uint64_t system_pid_namespace(void);
uint64_t system_user_namespace(void);
/* The user's number in the parent of this user namespace, or `uid` if that cannot be known. */
uid_t system_outer_uid(uid_t uid);
/* By how many ns this process's time namespace shifts CLOCK_MONOTONIC_RAW. */
int64_t system_time_shift(void);
/* Whether the kernel itself keeps time by the TSC, and so vouches for it. */
bool system_trusts_tsc(void);

static inline int64_t system_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static inline uint64_t system_tsc(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
}

/* CLOCK_MONOTONIC_RAW, and the TSC at the same moment. */
int64_t system_raw_and_tsc(uint64_t *tsc);
