/*
 * Mappings of files that others can truncate. Where a page has gone, zeros take its place and a
 * flag is set, instead of SIGBUS ending the agent. For one thread only.
 */
#pragma once

#include "metrics/util/base.h"

#include <signal.h>

struct guarded {
    void *start;
    size_t size;
    volatile sig_atomic_t has_faulted;
    struct guarded *next;
};

/* `mapping` must stay where it is until guarded_unmap(). */
bool guarded_map(struct guarded *mapping, int fd, size_t size);
void guarded_unmap(struct guarded *mapping);
