#include "pmda/source/ring/guard.h"

#include <pthread.h>
#include <sys/mman.h>

static struct guarded *mappings;
static struct sigaction earlier;

static void on_bus_error(int number, siginfo_t *info, void *unused)
{
    (void)unused;
    for (struct guarded *mapping = mappings; mapping; mapping = mapping->next) {
        if ((uintptr_t)info->si_addr - (uintptr_t)mapping->start >= mapping->size)
            continue;
        mapping->has_faulted = true;
        if (mmap(mapping->start, mapping->size, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) != MAP_FAILED)
            return;
    }
    sigaction(number, &earlier, NULL);
    raise(number);
}

static void catch_bus_errors(void)
{
    struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO}, old;
    sigaction(SIGBUS, &action, &old);
    if (old.sa_sigaction != on_bus_error)
        earlier = old;
    sigaddset(&action.sa_mask, SIGBUS);
    pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, NULL);
}

bool guarded_map(struct guarded *mapping, int fd, size_t size)
{
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (start == MAP_FAILED)
        return false;
    catch_bus_errors();
    *mapping = (struct guarded){.start = start, .size = size, .next = mappings};
    mappings = mapping;
    return true;
}

void guarded_unmap(struct guarded *mapping)
{
    struct guarded **link = &mappings;
    while (*link != mapping)
        link = &(*link)->next;
    *link = mapping->next;
    munmap(mapping->start, mapping->size);
}
