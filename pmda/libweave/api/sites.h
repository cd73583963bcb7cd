/* Binds each use of a marker to its mode and its probe, at its first hit. Any thread. */
#pragma once

#include "pmda/libweave/api/library.h"
#include "pmda/libweave/critical.h"

/* Never changed or freed once it is on the list. */
struct marker_probe {
    struct marker_probe *next;
    weave_probe *function;
    void *data;
    char pattern[];
};

/* Takes process_lock() for a program with markers. */
void sites_lock(struct critical *section);

/* Under the lock. Each site is bound again at its next hit. */
void sites_unbind(void);
