#include "shell/builtin/handover.h"

#include <stdatomic.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    SLOTS = 256
};

/* The arguments stand apart, so that most handovers touch only one page, of a few. */
static struct handover_table {
    struct handover_slot {
        _Atomic uint64_t owner;
        struct handover handover;
    } slots[SLOTS];
    char arguments[SLOTS][HANDOVER_ARGUMENTS_SIZE];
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
    table->slots[slot].owner = 0;
    table->slots[slot].handover = *handover;
    if (handover->arguments)
        memccpy(table->arguments[slot], handover->arguments, '\0', HANDOVER_ARGUMENTS_SIZE);
    table->slots[slot].owner = id;
}

bool handover_take(pid_t child, uint64_t id, struct handover *handover)
{
    static char arguments[HANDOVER_ARGUMENTS_SIZE];
    size_t slot = (size_t)child % SLOTS;

    if (!table || table->slots[slot].owner != id)
        return false;
    *handover = table->slots[slot].handover;
    if (handover->arguments)
        handover->arguments = memcpy(arguments, table->arguments[slot], sizeof arguments - 1);
    atomic_thread_fence(memory_order_acquire);
    return table->slots[slot].owner == id;
}
