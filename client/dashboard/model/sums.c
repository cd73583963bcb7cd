#include "client/dashboard/model/sums.h"

#include <string.h>

const struct metric_sum sums[SUM_COUNT] = {
    {"@cpu",
     "cpu busy",
     "time in programs, the kernel and interrupts; 100% is one CPU",
     {"kernel.all.cpu.user", "kernel.all.cpu.nice", "kernel.all.cpu.sys", "kernel.all.cpu.intr"}},
    {"@memory", "memory used", "memory in use, caches included", {"mem.util.used"}},
    {"@disk",
     "disk I/O",
     "bytes read and written on all disks",
     {"disk.all.read_bytes", "disk.all.write_bytes"}},
    {"@network",
     "network I/O",
     "bytes received and sent on all physical interfaces",
     {"network.all.in.bytes", "network.all.out.bytes"}},
};

const struct metric_sum *sum_named(const char *name)
{
    for (size_t i = 0; i < SUM_COUNT; i++)
        if (!strcmp(sums[i].name, name))
            return &sums[i];
    return NULL;
}

const struct metric_sum *sum_with_part(const char *metric)
{
    for (size_t i = 0; i < SUM_COUNT; i++)
        for (const char *const *part = sums[i].parts; *part; part++)
            if (!strcmp(*part, metric))
                return &sums[i];
    return NULL;
}
