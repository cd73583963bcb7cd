#include "pmda/libweave/aside.h"

#include <errno.h>

THREAD_LOCAL bool thread_is_aside;

void aside_begin(struct aside *aside)
{
    /* All but SIGSYS, since a sandbox may trap system calls to emulate them. */
    static const union {
        unsigned long words[2];
        sigset_t set;
    } most = {{~(1UL << (SIGSYS - 1)), ~0UL}};
    aside->error = errno;
    pthread_sigmask(SIG_BLOCK, &most.set, &aside->signals);
    aside->was_aside = thread_is_aside;
    thread_is_aside = true;
}

void aside_end(const struct aside *aside)
{
    thread_is_aside = aside->was_aside;
    pthread_sigmask(SIG_SETMASK, &aside->signals, NULL);
    errno = aside->error;
}
