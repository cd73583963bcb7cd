#include "shell/builtin/handover.h"

#include <stdatomic.h>
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    SLOTS = 256
};

/* The owners stand apart, so that finding no handover touches only one page. */
static struct handover_table {
    _Atomic uint64_t owners[SLOTS];
    struct handover handovers[SLOTS];
} * table;

void handover_prepare(void)
{
    if (table)
        return;
    void *memory =
        mmap(NULL, sizeof *table, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    table = memory == MAP_FAILED ? NULL : memory;
}

void handover_leave(uint64_t id, const struct handover *handover)
{
    size_t slot = (size_t)getpid() % SLOTS;

    if (!table)
        return;
    table->owners[slot] = 0;
    table->handovers[slot] = *handover;
    table->owners[slot] = id;
}

bool handover_take(pid_t child, uint64_t id, struct handover *handover)
{
    size_t slot = (size_t)child % SLOTS;

    if (!table || table->owners[slot] != id)
        return false;
    *handover = table->handovers[slot];
    handover->arguments[HANDOVER_ARGUMENTS_SIZE - 1] = '\0';
    atomic_thread_fence(memory_order_acquire);
    return table->owners[slot] == id;
}
