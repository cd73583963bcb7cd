#include "pmda/source/process/wait/timer.h"

#include "metrics/util/procfs.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#define NO_TIMER ((struct call_timer){.deadline = INT64_MAX})
#define RELATIVE ((clockid_t)-1)

enum {
    LONGEST_SECONDS = 1 << 30
};

static struct call_timer timer_in(int64_t length, bool is_relative)
{
    return (struct call_timer){clock_read(CLOCK_MONOTONIC_RAW) + length, is_relative};
}

/* `unit` is that of the second member, in a timespec or a timeval. */
static struct call_timer timer_at(int32_t pid, uint64_t address, int64_t unit, clockid_t clock)
{
    int64_t time[2];

    if (!address)
        return NO_TIMER;
    if (proc_read_memory(pid, address, time, sizeof time) < sizeof time || time[0] < 0 ||
        time[1] < 0 || time[1] >= SECOND / unit)
        return (struct call_timer){0};

    int64_t now = clock == RELATIVE ? 0 : clock_read(clock);
    if (time[0] - now / SECOND > LONGEST_SECONDS)
        return NO_TIMER;

    int64_t length = time[0] * SECOND + time[1] * unit - now;
    /* The process may have clocks of its own, in a time namespace. */
    return length < -SECOND ? (struct call_timer){0} : timer_in(length, clock == RELATIVE);
}

static struct call_timer timer_of_futex(int32_t pid, int operation, uint64_t address)
{
    if ((operation & FUTEX_CMD_MASK) == FUTEX_WAIT)
        return timer_at(pid, address, 1, RELATIVE);
    if ((operation & FUTEX_CMD_MASK) != FUTEX_WAIT_BITSET)
        return (struct call_timer){0};
    return timer_at(pid, address, 1,
                    operation & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC);
}

static struct call_timer timer_of_sleep(int32_t pid, clockid_t clock, int flags, uint64_t address)
{
    if (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC && clock != CLOCK_BOOTTIME)
        return (struct call_timer){0};
    return timer_at(pid, address, 1, flags & TIMER_ABSTIME ? clock : RELATIVE);
}

static struct call_timer timer_of_poll(int milliseconds)
{
    return milliseconds < 0 ? NO_TIMER : timer_in(milliseconds * MILLISECOND, true);
}

struct call_timer call_timer_read(int32_t pid, long number, const uint64_t *arguments)
{
    switch (number) {
    case SYS_futex:
        return timer_of_futex(pid, (int)arguments[1], arguments[3]);
    case SYS_clock_nanosleep:
        return timer_of_sleep(pid, (clockid_t)arguments[0], (int)arguments[1], arguments[2]);
    case SYS_nanosleep:
        return timer_at(pid, arguments[0], 1, RELATIVE);
    case SYS_ppoll:
        return timer_at(pid, arguments[2], 1, RELATIVE);
    case SYS_epoll_pwait2:
        return timer_at(pid, arguments[3], 1, RELATIVE);
    case SYS_pselect6:
        return timer_at(pid, arguments[4], 1, RELATIVE);
#ifdef SYS_poll
    case SYS_poll:
        return timer_of_poll((int)arguments[2]);
    case SYS_select:
        return timer_at(pid, arguments[4], MICROSECOND, RELATIVE);
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
        return timer_of_poll((int)arguments[3]);
    default:
        return (struct call_timer){0};
    }
}
