/* Finds the functions that a uprobe's pattern names. */
#pragma once

#include "metrics/elf/probe.h"

/* When a uprobe may watch for a function's return. */
enum returns {
    RETURNS_SAFE,
    RETURNS_ALWAYS,
    RETURNS_NEVER
};

/* Adds uprobe:enter_FUNCTION, and uprobe:exit_FUNCTION where `returns` allows it. The name is a
 * symbol, a glob, or an offset in the file such as 0x1f40. False if there is none. */
bool functions_find(const struct elf_file *file, const struct probe_pattern *pattern,
                    enum returns returns, struct probe_sites *sites, struct error *error);
