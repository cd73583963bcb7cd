#include "shell/builtin/legacy.h"

#include <stdatomic.h>
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    SLOTS = 256
};

/* The owners stand apart, so that finding no legacy touches only one page. */
static struct table {
    _Atomic uint64_t owners[SLOTS];
    struct legacy legacies[SLOTS];
} * table;

void legacy_prepare(void)
{
    if (table)
        return;
    void *memory =
        mmap(NULL, sizeof *table, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    table = memory == MAP_FAILED ? NULL : memory;
}

void legacy_leave(uint64_t id, const struct legacy *legacy)
{
    size_t slot = (size_t)getpid() % SLOTS;

    if (!table)
        return;
    table->owners[slot] = 0;
    table->legacies[slot] = *legacy;
    table->owners[slot] = id;
}

bool legacy_take(pid_t child, uint64_t id, struct legacy *legacy)
{
    size_t slot = (size_t)child % SLOTS;

    if (!table || table->owners[slot] != id)
        return false;
    *legacy = table->legacies[slot];
    legacy->arguments[LEGACY_ARGUMENTS_SIZE - 1] = '\0';
    atomic_thread_fence(memory_order_acquire);
    return table->owners[slot] == id;
}
