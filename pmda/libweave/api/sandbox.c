/* Keeps markers out of the way of a program that installs a seccomp filter or locks its memory. */
#include "pmda/libweave/api/sites.h"
#include "pmda/libweave/emit.h"
#include "pmda/libweave/process.h"
#include "pmda/ring/system.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Weak, so that a program's own definition wins also against the static library. */
#define STANDS_IN_FOR_LIBC __attribute__((weak, visibility("default")))

static void confine(enum confinement level)
{
    struct critical section;
    if (thread_is_critical || SHARED_LOAD(confinement) >= level)
        return;
    sites_lock(&section);
    process_refresh(false);
    /* A child of vfork() is about to exec, and its filter is not its parent's. */
    if (confinement || getpid() == process.pid) {
        for (struct ring_mapping *ring = ring_mappings; ring && !confinement; ring = ring->next)
            if (ring->role == RING_PRIVATE &&
                !mapping_reserve(ring->header, ring_file_size(RING_CHUNKS_MIN)))
                ring->is_left = true;
        SHARED_STORE(confinement, level);
        if (level == CONFINED_TO_NOTHING) {
            SHARED_STORE(process.uses_tsc, false);
            sites_unbind();
        }
    }
    process_unlock(&section);
}

void weave_confine(void)
{
    confine(CONFINED_TO_MEMORY);
}

void weave_stop_(void)
{
    weave_lost_(-1);
    confine(CONFINED_TO_NOTHING);
}

void weave_lost_(int64_t count)
{
    if (count < 0)
        emit_loss(EMIT_MARKER, count);
    else if (SHARED_LOAD(confinement) != CONFINED_TO_NOTHING)
        process_count_loss(RING_MARKER, RING_HAD_NO_SLOT, count, 0);
}

/* A filter that comes by seccomp(2) follows PR_SET_NO_NEW_PRIVS, unless root installs it. */
STANDS_IN_FOR_LIBC int prctl(int option, ...)
{
    unsigned long arguments[4];
    va_list list;
    va_start(list, option);
    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        arguments[i] = va_arg(list, unsigned long);
    va_end(list);
    if ((option == PR_SET_SECCOMP && (unsigned)arguments[0] == SECCOMP_MODE_STRICT) ||
        (option == PR_SET_TSC && (unsigned)arguments[0] == PR_TSC_SIGSEGV))
        weave_stop_();
    else if (option == PR_SET_NO_NEW_PRIVS || (option == PR_SET_SECCOMP && arguments[1]))
        weave_confine();
    return (int)syscall(SYS_prctl, option, arguments[0], arguments[1], arguments[2], arguments[3]);
}

static void give_back_memory(void)
{
    struct critical section;
    process_lock(&section);
    if (!confinement)
        mapping_trim(false);
    process_unlock(&section);
}

/* The size of all that is mapped but the rings, or SIZE_MAX. Locks it too if `flags` has
 * MCL_CURRENT. It reads without stdio, whose heap would count against the limit. */
static size_t visit_own_memory(int flags)
{
    int fd = system_open("/proc/self/maps", O_RDONLY, 0);
    char text[512], line[40] = "", *rest;
    size_t total = 0, length = 0;
    if (fd < 0)
        return SIZE_MAX;
    for (long count; (count = syscall(SYS_read, fd, text, sizeof text)) > 0;) {
        for (long i = 0; i < count; i++) {
            if (length < sizeof line - 1)
                line[length++] = text[i];
            if (text[i] != '\n')
                continue;
            length = 0;
            uintptr_t start = strtoul(line, &rest, 16);
            size_t size = strtoul(rest + 1, NULL, 16) - start;
            if (mapping_contains(start))
                continue;
            total += size;
            if (flags & MCL_CURRENT)
                syscall(SYS_mlock2, start, size, flags & MCL_ONFAULT ? MLOCK_ONFAULT : 0);
        }
    }
    system_close(fd);
    return total;
}

/* Does the work of mlockall() one mapping at a time, if only the rings exceed the limit. */
static bool lock_around_rings(int flags)
{
    struct critical section;
    struct rlimit limit;
    process_lock(&section);
    bool fits = !confinement && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
                visit_own_memory(0) <= limit.rlim_cur;
    if (fits) {
        if (flags & MCL_FUTURE)
            syscall(SYS_mlockall, flags & ~MCL_CURRENT);
        else
            syscall(SYS_munlockall); /* ends an earlier MCL_FUTURE, as the real call would */
        visit_own_memory(flags);
    }
    process_unlock(&section);
    return fits;
}

/* The kernel refuses if all that is mapped exceeds the limit, and otherwise locks the rings too. */
int weave_mlockall_(int flags)
{
    give_back_memory();
    int error = syscall(SYS_mlockall, flags) == 0 ? 0 : errno;
    if (error == ENOMEM && lock_around_rings(flags))
        error = 0;
    give_back_memory();
    errno = error ?: errno;
    return error ? -1 : 0;
}

STANDS_IN_FOR_LIBC int mlockall(int flags)
{
    return weave_mlockall_(flags);
}
