/*
 * Without perf, a process whose parent ends at once is found only as a child of the recorder, which
 * adopts it. For the source's thread, outside a batch.
 */
#pragma once

#include "metrics/util/table.h"
#include "metrics/util/procfs.h"

/* All zeros expects none. */
struct orphans {
    struct process *job; /* whose they are */
    int32_t subreaper;
    struct table bystanders; /* its other children */
    struct table adopted;    /* as of the last list */
};

void orphans_expect(struct orphans *orphans, struct process *job, int32_t subreaper);
void orphans_list(struct orphans *orphans, id_list *pids);
void orphans_free(struct orphans *orphans);
