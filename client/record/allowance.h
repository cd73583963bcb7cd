/* How far the archives of a recording may grow, and why they have stopped. For any thread. */
#pragma once

#include "metrics/util/text.h"

#include <pthread.h>
#include <stdatomic.h>

enum stop_reason {
    NOT_STOPPED,
    STOPPED_AT_MAX_SIZE,
    STOPPED_BY_TROUBLE
};

struct allowance {
    _Atomic enum stop_reason stopped;
    struct error cause; /* once it has stopped */

    pthread_mutex_t lock;
    int directory;
    uint64_t max_size, used, kept_free;
};

/* `max_size` may be 0. Room is set aside for the end of each of the archives. */
void allowance_init(struct allowance *allowance, const char *directory, uint64_t max_size,
                    size_t archives);
void allowance_free(struct allowance *allowance);

/* For archive_limits.allow. Once it has refused, it always does. */
bool allowance_take(void *allowance, size_t bytes, struct error *error);
/* What --max-size leaves; SIZE_MAX without that, or once it no longer matters. */
size_t allowance_room(struct allowance *allowance);
/* For any other failure to write. The first cause stays. */
void allowance_stop(struct allowance *allowance, const struct error *cause);

/* What `ulimit -f` allows, up to 1 GiB: well below the 2 GiB at which some of PCP's tools fail. */
uint64_t largest_file_size(void);
