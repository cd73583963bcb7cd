/* Patterns that name places in a program's file, and the uprobes that they stand for. */
#pragma once

#include "metrics/elf/elf_file.h"

#define UPROBE_PREFIX "uprobe:"
#define USDT_PREFIX "usdt:"

/* The kernel takes a millisecond to define and remove each. */
enum {
    PROBE_SITES_MAX = 2000
};

/* uprobe:FILE:FUNCTION(ARGUMENTS) or usdt:FILE:PROVIDER:NAME(ARGUMENTS) */
struct probe_pattern {
    char *text; /* the rest point into it */
    const char *file, *name;
    const char *provider;  /* NULL for a function */
    const char *arguments; /* separated by blanks */
};

struct probe_site {
    char *event;                /* as users know it; several sites may have the same */
    uint64_t offset, semaphore; /* in the file; 0 for no semaphore */
    char *arguments;            /* as the kernel takes them */
    bool is_return;
};

struct probe_sites {
    struct probe_site *items;
    size_t count, capacity;
    struct error notice; /* the first thing that was left out */
};

/* Whether it starts as such patterns, and the names of their events, do. */
bool probe_has_prefix(const char *pattern);
/* Whether it names a file, rather than events that exist. */
bool probe_names_file(const char *pattern);

/* Free `parsed->text` even after a failure. */
bool probe_pattern_parse(struct probe_pattern *parsed, const char *pattern, struct error *error);

/* A descriptor, or -1. A relative path is looked for in `directory`, which may be NULL. */
int probe_open_file(const char *file, const char *directory, struct error *error);

void probe_sites_free(struct probe_sites *sites);
