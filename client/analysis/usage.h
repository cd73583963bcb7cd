/* What a host's CPUs, disks and network did over any stretch of time, from its samples. */
#pragma once

#include "client/feed/feed.h"
#include "metrics/util/table.h"

enum resource {
    RESOURCE_CPU,     /* busy CPUs */
    RESOURCE_IO_WAIT, /* CPUs idle for want of a disk */
    RESOURCE_DISK,    /* bytes a second */
    RESOURCE_NETWORK,
    RESOURCE_OWN_CPU, /* CPUs that the spans' own processes kept busy; not from samples */
    RESOURCE_COUNT
};

/* The metrics to ask a feed for. */
extern const struct string_list usage_metrics;

/* Rates times seconds, and the seconds that samples covered. All zeros is nothing. */
struct usage {
    double amount[RESOURCE_COUNT], seconds[RESOURCE_COUNT];
};

/* All zeros is empty. */
struct usage_log {
    ARRAY_OF(struct usage_host) hosts;
    ARRAY_OF(int64_t) sampled_until; /* by series id */
};

/* Samples of other metrics, and any that go back in time, are ignored. */
void usage_log_add(struct usage_log *log, const struct sample *sample);
/* Call it once, between the last sample and the first stretch. */
void usage_log_finish(struct usage_log *log);
void usage_log_free(struct usage_log *log);

void usage_add_stretch(struct usage *usage, struct usage_log *log, size_t host, int64_t from,
                       int64_t to);

/* False if no sample covered any of it. */
bool usage_mean(const struct usage *usage, enum resource resource, double *mean);
