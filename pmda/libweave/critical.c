#include "pmda/libweave/critical.h"

#include "pmda/ring/format.h"

#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

THREAD_LOCAL bool thread_is_critical;
enum confinement confinement;

void critical_begin(struct critical *section)
{
    /* A sandbox may emulate system calls on SIGSYS, and a ring may raise SIGBUS. */
    static const unsigned long most[2] = {~(1UL << (SIGSYS - 1) | 1UL << (SIGBUS - 1)), ~0UL};
    section->error = errno;
    section->has_signals = !SHARED_LOAD(confinement) && syscall(SYS_rt_sigprocmask, SIG_BLOCK, most,
                                                                section->signals, _NSIG / 8) == 0;
    section->was_critical = thread_is_critical;
    thread_is_critical = true;
}

void critical_end(const struct critical *section)
{
    thread_is_critical = section->was_critical;
    if (section->has_signals)
        syscall(SYS_rt_sigprocmask, SIG_SETMASK, section->signals, NULL, _NSIG / 8);
    errno = section->error;
}
