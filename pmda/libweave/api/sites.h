/* Binds each use of a marker to its mode and its probe, at its first hit. Any thread. */
#pragma once

#include "pmda/libweave/api/library.h"

/* Never changed or freed once it is on the list. */
struct probe {
    struct probe *next;
    weave_probe *function;
    void *data;
    char pattern[];
};
