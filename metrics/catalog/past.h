/* The value of weave.past: the host's usual counters, as the agent has sampled them. */
#pragma once

#include <stdint.h>

/* Their order is part of the format. */
#define PAST_METRICS \
    "kernel.all.cpu.user", "kernel.all.cpu.nice", "kernel.all.cpu.sys", "kernel.all.cpu.intr", \
        "mem.util.used", "disk.all.read_bytes", "disk.all.write_bytes", "network.all.in.bytes", \
        "network.all.out.bytes"

#define PAST_NO_VALUE UINT64_MAX

enum {
    PAST_METRIC_COUNT = 9
};

/* The value is an array of these, oldest first, and little-endian. */
struct past_sample {
    int64_t time;
    uint64_t values[PAST_METRIC_COUNT];
};
