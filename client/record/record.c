#include "client/record/record.h"

static const char *const counters[] = {
    "kernel.all.cpu.user",
    "kernel.all.cpu.nice",
    "kernel.all.cpu.sys",
    "kernel.all.cpu.idle",
    "kernel.all.cpu.intr",
    "kernel.all.cpu.wait.total",
    "kernel.all.cpu.steal",
    "kernel.all.load",
    "kernel.all.runnable",
    "kernel.all.pswitch",
    "hinv.ncpu",
    "hinv.ndisk",
    "mem.physmem",
    "mem.util.used",
    "mem.util.free",
    "mem.util.available",
    "mem.util.cached",
    "disk.all.read",
    "disk.all.write",
    "disk.all.total",
    "disk.all.read_bytes",
    "disk.all.write_bytes",
    "disk.all.total_bytes",
    "disk.all.avactive",
    "network.all.in.bytes",
    "network.all.out.bytes",
    "network.interface.in.bytes",
    "network.interface.out.bytes",
    "weave.value",
    "weave.lost.total",
};

static const char *const summaries[] = {"weave.hits", "weave.clock", "weave.lost.records"};

const struct string_list record_counters = {counters, COUNT_OF(counters)};
const struct string_list record_summaries = {summaries, COUNT_OF(summaries)};
