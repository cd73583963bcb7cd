/* Keeps markers out of the way of a program that installs a seccomp filter or locks its memory. */
#include "pmda/libweave/api/sites.h"
#include "pmda/libweave/emit.h"
#include "pmda/libweave/process.h"

#include <linux/seccomp.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/prctl.h>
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

/* The kernel refuses if all that is mapped exceeds the limit, and then locks the rings too. */
STANDS_IN_FOR_LIBC int mlockall(int flags)
{
    give_back_memory();
    int result = (int)syscall(SYS_mlockall, flags);
    give_back_memory();
    return result;
}
