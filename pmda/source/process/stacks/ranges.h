/* Named ranges of addresses. A new one replaces what it covers, as a mapping does. */
#pragma once

#include "metrics/util/text.h"

struct code_range {
    uint64_t start, end;
    /* The rest is for mapped files. */
    uint64_t base; /* the address of the file's first byte */
    uint64_t device, inode;
    int64_t time;              /* when it was mapped, on CLOCK_MONOTONIC_RAW */
    struct code_file *file;    /* borrowed from the cache; NULL if it cannot be read */
    uint32_t cache_generation; /* in which `file` holds; 0 before the first look */
    char *name;
};

/* All zeros is empty. */
struct code_ranges {
    void *root;
    size_t bytes;
};

/* Copies `range`, with `name` as its name. Past 32 MiB, all older ranges are forgotten. */
void code_ranges_add(struct code_ranges *ranges, struct code_range range, struct text name);
struct code_range *code_ranges_find(const struct code_ranges *ranges, uint64_t address);
void code_ranges_clear(struct code_ranges *ranges);
