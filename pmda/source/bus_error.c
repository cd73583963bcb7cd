#include "pmda/source/bus_error.h"

#include <pthread.h>
#include <signal.h>

static _Thread_local bus_error_handler *thread_handler;
static struct sigaction earlier;

static void on_bus_error(int number, siginfo_t *info, void *unused)
{
    (void)unused;
    if (info->si_code == BUS_ADRERR && thread_handler && thread_handler(info->si_addr))
        return;
    sigaction(number, &earlier, NULL);
    raise(number);
}

static void install(void)
{
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO},
              &earlier);
}

void bus_error_catch(bus_error_handler *handler)
{
    static pthread_once_t installed = PTHREAD_ONCE_INIT;
    sigset_t signals;

    if (thread_handler == handler)
        return;
    thread_handler = handler;
    pthread_once(&installed, install);
    sigemptyset(&signals);
    sigaddset(&signals, SIGBUS);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}
